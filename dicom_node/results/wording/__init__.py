"""The sentences and labels of a result, shared by its DICOM objects, its pictures, its JSON and the console.

text          numbers, lists and lengths that DICOM allows
levels        which vertebrae were examined, and which are involved
lesion        a lesion's name, site, figures and remarks
change        what has changed since the prior
coverage      what was examined, what should have been and was not, and what never is
outcome       the title, and the headline that qualifies it
descriptions  the outcome in 64 characters, for lists
impression    the text to paste into a report; `change_impression` has its lines on change
"""

from dicom_node.results.wording.change import (
    HEALING,
    change_summary,
    change_word,
    compared,
    earlier_lesions_left,
    earlier_number,
    has_grown,
    lesion_change,
    not_compared_notice,
    prior_date,
    resolved_lesions,
    total_millilitres,
    trend_sentence,
    was_lesion,
)
from dicom_node.results.wording.change_impression import closing
from dicom_node.results.wording.coverage import examined, not_examined, scope, series_name
from dicom_node.results.wording.descriptions import (
    brief,
    brief_caveat,
    brief_change,
    series_description,
    stamp,
    withdrawal_description,
)
from dicom_node.results.wording.impression import OTHER_CAUSES, report_text
from dicom_node.results.wording.lesion import (
    diameters,
    has_probability,
    lesion_figures,
    lesion_image,
    lesion_label,
    lesion_name,
    lesion_sentence,
    probability,
    remark_sentences,
    remarks,
    resolved_site,
    side_and_part,
    site,
)
from dicom_node.results.wording.levels import diffuse_levels, levels_examined, vertebra_rows
from dicom_node.results.wording.outcome import (
    DISCLAIMER,
    INCOMPLETE,
    algorithm_version,
    all_notes,
    focal_count,
    headline,
    input_notes,
    revision_notice,
    shortfalls,
    sign_off_notice,
    title,
    title_with_change,
)
from dicom_node.results.wording.text import (
    capitalised,
    long_string,
    long_text,
    millilitres,
    percent,
    plain,
    sentence,
    share,
)

__all__ = [
    "DISCLAIMER", "HEALING", "INCOMPLETE", "OTHER_CAUSES", "algorithm_version", "all_notes", "brief",
    "brief_caveat", "brief_change", "capitalised", "change_summary", "change_word", "closing", "compared",
    "diameters", "diffuse_levels", "earlier_lesions_left", "earlier_number", "examined", "focal_count",
    "has_grown", "has_probability", "headline", "input_notes", "lesion_change", "lesion_figures",
    "lesion_image", "lesion_label", "lesion_name", "lesion_sentence", "levels_examined", "long_string",
    "long_text", "millilitres", "not_compared_notice", "not_examined", "percent", "plain", "prior_date",
    "probability", "remark_sentences", "remarks", "report_text", "resolved_lesions", "resolved_site",
    "revision_notice", "scope", "sentence", "series_description", "series_name", "share", "shortfalls",
    "side_and_part", "sign_off_notice", "site", "stamp", "title", "title_with_change", "total_millilitres",
    "trend_sentence", "vertebra_rows", "was_lesion", "withdrawal_description",
]  # fmt: skip
