"""No result gives a plain answer of an incomplete scan, and a negative one says how far it goes."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results import wording
from dicom_node.results.document.composing import compose
from dicom_node.results.document.result_document import SeriesFindings, SignOff
from dicom_node.results.pictures.canvas import RED
from pipeline.findings import Findings, NotExamined, Vertebra
from tests.dicom_node.results.examples import (
    document_of,
    files_of,
    items_named,
    parsed,
    received,
    result_of,
    sent,
    text_of,
)

LOST = "38 images were refused."
REGIONS = {"T": "thoracic", "L": "lumbar", "S": "sacral"}


def spine(findings, names, examined=((-300, 0),), **fields):
    """No lesion, and a vertebra each 30 mm from z = -15 down. A lower-case name gives only the region."""
    vertebrae = tuple(
        Vertebra((0, 0, -15 - 30 * at), name if name.isupper() else None, REGIONS.get(name[0].upper()))
        for at, name in enumerate(names.split())
    )
    return replace(findings, lesions=(), vertebrae=vertebrae, examined_z_mm=examined, **fields)


@pytest.mark.parametrize("of_series", [True, False])
@pytest.mark.parametrize(("count", "code"), [(0, "111243"), (3, "111244")])
def test_missing_images_are_stated_wherever_the_outcome_is(example, count, code, of_series):
    scan, findings = example
    findings = replace(findings, lesions=findings.lesions[:count], missing_images=(LOST,) * of_series)
    document = document_of(scan, findings, missing=[] if of_series else [LOST])
    files = files_of(document, [scan])
    objects, said = parsed(files), json.loads(files[-1].content)
    assert all(each.SeriesDescription.startswith("INCOMPLETE spinecad: ") for each in objects.values())
    (summary,) = items_named(objects["sr"], "CAD Processing and Findings Summary")
    assert summary.ConceptCodeSequence[0].CodeValue == code
    for text in (said["headline"], said["report_text"], text_of(objects["sr"], "Summary")):
        assert text.startswith("INCOMPLETE: ") and LOST in text
    assert said["notes"] == said["missing_images"] == [LOST]
    assert wording.brief_caveat(document.findings) == "INCOMPLETE"
    red, green, _ = objects["summary"].pixel_array[2, 2].tolist()
    assert green < 1.3 * red
    if count:
        assert all(objects[name].ContentDescription.startswith("INCOMPLETE.") for name in ("seg", "gsps"))
        assert objects["lesion-01"].ImageComments.startswith("INCOMPLETE.")
        assert np.all(objects["lesion-01"].pixel_array[-32:] == RED, axis=-1).any()


def test_a_scan_that_was_not_analysed_says_what_is_missing_too(example):
    result = result_of(example[0], Findings(0.5, "test-1", reason="too short"), missing=[LOST])
    assert wording.headline(result).startswith(f"INCOMPLETE: NOT ANALYSED. {LOST} Reason: too short.")
    assert wording.report_text(result).endswith(LOST)


def test_among_several_series_a_sentence_names_those_that_it_is_true_of(example):
    scan, findings = example
    whole = SeriesFindings("1.1", 2, "1.9", replace(findings, notes=("Lossy.",)))
    short = SeriesFindings("1.2", 3, "1.9", replace(whole.findings, missing_images=(LOST,)))
    document = compose([whole, short], scan.source)
    assert (document.missing_images, document.notes) == ((f"Series 3: {LOST}",), ("Series 2 and 3: Lossy.",))


def test_lesions_on_series_that_cannot_be_compared_may_be_listed_twice(example):
    scan, findings = example
    series = [SeriesFindings("1.1", 2, "1.8", findings), SeriesFindings("1.2", 3, "1.9", findings)]
    (note,) = compose(series, scan.source).notes
    assert note == "Series 2 and 3 could not be aligned and may overlap: a lesion may be listed twice."


@pytest.mark.parametrize(
    ("names", "examined", "levels"),
    [
        ("T10 T11 T12 L1 L2", [(-150, 0)], "T10-L2"),
        ("L4 L5 S1 s", [(-120, 0)], "L4-sacrum"),
        ("T10 T11 T12 L1 L2", [(-150, -90), (-60, 0)], "T10-T11, L1-L2"),
        ("T9 T10 T11 T12", [(-120, -95), (-90, -65), (-60, -35), (-30, 0)], "parts of T9-T12"),
        ("t t t", [(-90, 0)], "90 mm of thoracic spine"),
        ("t ? l", [(-90, 0)], "90 mm of thoracic and lumbar spine"),
        ("? ?", [(-60, 0)], "60 mm of spine"),
    ],
)
def test_a_negative_result_names_what_it_covers(example, names, examined, levels):
    document = document_of(example[0], spine(example[1], names, tuple(examined)))
    assert wording.levels_examined(document.findings) == levels
    assert wording.title(document.findings) == f"No sclerotic lesion found in {levels}"


def test_the_study_list_has_the_levels(example):
    report = received(example[0], spine(example[1], "T10 T11 T12 L1"), [ObjectKind.SR])["sr"]
    assert report.SeriesDescription == "spinecad: none found in T10-L1 (report) RESEARCH"


def test_no_warning_is_cut_from_a_description(example):
    scan, findings = example
    earlier, metal = sent(scan, findings, []), (NotExamined((-400, -300), "metal"),)
    for revised, missing, parts, names in product(
        [0, 1], [0, 1], [0, 1], ["T10 T11 T12", "T12 L5 S1 s", "t l"]
    ):
        negative = spine(findings, names, not_examined=metal * parts)
        result = result_of(scan, negative, missing=[LOST] * missing, replaces=[earlier] * revised)
        for text in (wording.series_description(result, "report"), wording.stamp(result)):
            assert len(text) <= 64 and "none found" in text and "RESEARCH" in text.upper()
            assert (text.startswith("REVISED"), "INCOMPLETE" in text) == (revised, missing)
            assert missing or ("part unexamined" in text) == parts
        signed = result_of(
            scan,
            negative,
            missing=[LOST] * missing,
            replaces=[earlier] * revised,
            sign_off=SignOff("Reader", "Site"),
        )
        for text in (wording.series_description(signed, "report"), wording.stamp(signed)):
            assert len(text) <= 64 and "SIGNED" in text and ("INCOMPLETE" in text) == missing
        assert (names[:3] if "T" in names else "300 mm") in wording.series_description(result, "report")
