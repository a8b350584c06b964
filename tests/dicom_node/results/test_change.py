"""What a result says and shows of its comparison with a prior."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results import wording
from dicom_node.results.document.composing import compose, issue, with_change
from dicom_node.results.document.result_document import EarlierResult, ResultDocument, SeriesFindings
from dicom_node.results.document.trend import volume_trend
from dicom_node.results.findings_json import findings_json
from dicom_node.results.pictures.canvas import BLUE, PINK
from dicom_node.results.pictures.then_and_now import GAP, draw_then_and_now
from dicom_node.results.result import Result
from pipeline.findings import Change, ChangeKind
from tests.dicom_node.results.comparisons import PRIOR_DATE, PRIOR_UID, RESOLVED_ML, compared_document, signed
from tests.dicom_node.results.examples import ball, files_of, items_named, parsed, saved, text_of
from tests.dicom_node.results.spines import spine
from tests.dicom_node.results.validators import dciodvfy_errors, dcmqi_groups

T1, T2, T4, T7, T9, T11, L2, L3, L4, L5 = 0, 1, 3, 6, 8, 10, 13, 14, 15, 16


def result_of(scan, document):
    return Result(document, [(scan.source, scan.volume)])


def comparing(scan, changes="", *, focal=(), diffuse=(), **options):
    return compared_document(scan, spine(scan.volume, focal=focal, diffuse=diffuse), changes, **options)


@pytest.fixture(scope="module")
def mixed(long_scan):
    """From head to feet: not compared, unchanged, larger, rejected before, new; and one resolved."""
    changes = "not_compared unchanged larger unchanged! new"
    return comparing(long_scan, changes, focal=[T1, T4, T7, T11, L2], resolved=[L4], left_out=[T1, T2])


@pytest.fixture(scope="module")
def files(long_scan, mixed):
    return files_of(mixed, [long_scan])


def test_the_impression_puts_what_is_new_first_and_claims_no_response(long_scan, mixed):
    assert wording.report_text(result_of(long_scan, mixed)).splitlines() == [
        "5 possible sclerotic lesions, in T1, T4, T7, T11 and L2: "
        "1 new, 1 larger, 2 unchanged since 2026-03-01; 1 not compared.",
        "New: lesion 1, L2, left body, 11 x 11 mm, 13 mm craniocaudal (series 4, image 46).",
        "Larger: lesion 2, T7, left body, 12 x 12 mm, 13 mm craniocaudal (series 4, image 116); "
        "from 0.5 to 0.9 ml.",
        "Unchanged: lesions 3 (T4) and 4 (T11).",
        "Not compared: lesion 5, T1, left body, 9 x 9 mm, 8 mm craniocaudal (series 4, image 176); "
        "outside the prior scan.",
        "Lesion 4 (T11) was rejected by a reader before and has not changed.",
        "Resolved: earlier lesion 3 (L4, right body, 0.6 ml).",
        "Total volume over the same vertebrae: 1.8 ml on 2026-03-01, 2.2 ml now.",
        "Healing under treatment can also add sclerosis; no response category is assigned.",
        "Technique: automated analysis (spinecad, research use only). Examined: T1 to sacrum (series 4, "
        "images 1-180). Compared with the CT of 2026-03-01: T3 to sacrum. Ribs, pelvic bones and lytic "
        "lesions are not assessed.",
    ]


@pytest.mark.parametrize(
    ("changes", "options", "title", "listed"),
    [
        (
            "unchanged new larger new",
            {"focal": [T4, T7, T9, L2]},
            "4 possible sclerotic lesions: 2 new, 1 larger, 1 unchanged since 2026-03-01",
            "2 new, 1 larger, 1 unchanged since 2026-03-01",
        ),
        (
            "unchanged not_compared",
            {"focal": [T4, T7]},
            "2 possible sclerotic lesions: 1 unchanged since 2026-03-01; 1 not compared",
            "1 unchanged since 2026-03-01; 1 not compared",
        ),
        (
            "not_compared",
            {"focal": [T4]},
            "1 possible sclerotic lesion: 1 not compared with the CT of 2026-03-01",
            "1 lesion, not compared (report)",
        ),
        (
            "new larger smaller unchanged not_compared",
            {"focal": [T4, T7, T9, L2, L3]},
            "5 possible sclerotic lesions: "
            "1 new, 1 larger, 1 smaller, 1 unchanged since 2026-03-01; 1 not compared",
            "5 lesions, 1 new, 1 larger (report)",
        ),
        (
            "",
            {},
            "No sclerotic lesion found in T1-sacrum; none new since 2026-03-01",
            "none found in T1-sacrum (report)",
        ),
        (
            "",
            {"left_out": [T1, T2]},
            "No sclerotic lesion found in T1-sacrum; none new in T3 to sacrum since 2026-03-01",
            "none found in T1-sacrum (report)",
        ),
        (
            "unchanged",
            {"focal": [T4], "unseen": [T1, T2]},
            "1 possible sclerotic lesion: 1 unchanged since 2026-03-01; 2 earlier lesions not compared",
            "1 unchanged, see report (report)",
        ),
        (
            "",
            {"resolved": [T4], "unseen": [T1]},
            "No sclerotic lesion found in T1-sacrum; "
            "1 resolved since 2026-03-01; 1 earlier lesion not compared",
            "none found T1-sacrum, 1 resolved, see report",
        ),
        (
            "new unchanged larger unchanged",
            {"focal": [T1], "diffuse": [L2, L3, L4]},
            "Diffuse sclerosis in L2 to L4, and 1 possible focal lesion; "
            "diffuse sclerosis increased; focal: 1 new since 2026-03-01",
            "diffuse sclerosis increased; focal: 1 new",
        ),
    ],
)
def test_the_title_and_the_study_list_count_each_kind_of_change(long_scan, changes, options, title, listed):
    document = comparing(long_scan, changes, **options)
    result = result_of(long_scan, document)
    assert wording.title_with_change(document) == title
    assert wording.series_description(result, "report") == f"spinecad: {listed} RESEARCH"
    text = f"{wording.headline(result)} {wording.report_text(result)}"
    assert (wording.HEALING in text) == bool({"new", "larger"} & set(changes.split()))
    assert not re.search("progress|stable|RECIST|(partial|complete) response", text, re.IGNORECASE)


def test_a_single_lesion_takes_one_line(long_scan):
    line, *_ = wording.report_text(result_of(long_scan, comparing(long_scan, "new", focal=[T4]))).splitlines()
    assert line.startswith("1 possible sclerotic lesion, new since 2026-03-01: T4, left body, 9 x 9 mm")


def test_what_is_new_is_no_bone_island(long_scan):
    (island,) = spine(long_scan.volume, focal=[(T4, {"island": True})]).lesions
    flagged = [
        kind for kind in ChangeKind if with_change(island, Change(kind)).measurements.possible_bone_island
    ]
    assert flagged == ["smaller", "unchanged", "not_compared"]


def test_diffuse_sclerosis_changes_by_vertebra(long_scan):
    document = comparing(long_scan, "new larger larger not_compared", diffuse=[L2, L3, L4, L5])
    lines = wording.report_text(result_of(long_scan, document)).splitlines()
    assert lines[1] == "Since 2026-03-01 it is new in L2; more extensive in L3 and L4; not compared in L5."
    assert wording.change_summary(document).endswith("increased since 2026-03-01; 1 vertebra not compared")


def test_a_study_that_was_not_compared_says_why_everywhere(long_scan):
    series = [SeriesFindings.of(long_scan.source, spine(long_scan.volume, focal=[T4]))]
    document = compose(series, long_scan.source, not_compared="the archive did not answer in time")
    result, notice = result_of(long_scan, document), "NOT COMPARED: the archive did not answer in time."
    assert notice in wording.headline(result)
    assert notice in wording.report_text(result).splitlines()
    assert "1 lesion, not compared" in wording.series_description(result, "report")
    said = json.loads(findings_json(result))
    assert (said["prior"], said["not_compared_reason"]) == (None, document.not_compared)
    assert (said["lesions"][0]["change"], said["lesions"][0]["prior_volume_ml"]) == (None, None)
    assert not document.says_the_same_as(compose(series, long_scan.source))


def test_findings_json_gives_each_change_with_the_priors_tracking_uid(files):
    said = json.loads(files[-1].content)
    assert said["prior"] == {"study_uid": PRIOR_UID, "study_date": PRIOR_DATE}
    new, larger, unchanged, rejected, left_out = lesions = said["lesions"]
    assert [(each["number"], each["level"], each["change"], each["prior_number"]) for each in lesions] == [
        (1, "L2", "new", None),
        (2, "T7", "larger", 1),
        (3, "T4", "unchanged", 2),
        (4, "T11", "unchanged", None),
        (5, "T1", "not_compared", None),
    ]
    assert [each["prior_volume_ml"] for each in (new, larger, left_out)] == [0, larger["volume_ml"] / 2, None]
    assert (larger["tracking_uid"], unchanged["tracking_uid"]) == ("2.25.1", "2.25.2")
    assert [each for each in lesions if each["rejected_before"]] == [rejected]
    assert [(each["level"], each["tracking_uid"]) for each in said["resolved"]] == [("L4", "2.25.3")]
    then_ml = RESOLVED_ML + sum(each["prior_volume_ml"] for each in lesions[:4])
    now_ml = said["total_volume_ml"] - left_out["volume_ml"]
    assert [each["volume_ml"] for each in said["volume_trend"]] == pytest.approx([then_ml, now_ml])


def test_a_prior_that_was_only_fetched_lends_its_tracking_uids_and_no_numbers(long_scan, mixed):
    document = ResultDocument.decode(replace(mixed, prior=replace(mixed.prior, has_result=False)).encode())
    result = result_of(long_scan, document)
    said = json.loads(findings_json(result))
    assert {each["prior_number"] for each in (*said["lesions"], *said["resolved"])} == {None}
    assert said["lesions"][1]["tracking_uid"] == "2.25.1"
    assert "Resolved: 1 earlier lesion (L4, right body, 0.6 ml)." in wording.report_text(result)
    larger = document.lesions[1]
    assert wording.lesion_change(document, larger) == "larger, from 0.5 to 0.9 ml"
    assert wording.lesion_change(mixed, larger) == "larger, from 0.5 to 0.9 ml; was lesion 1"


def test_the_report_codes_each_change_and_the_validators_accept_it(files, tmp_path):
    """PixelMed is slow, and reads a smaller comparison in test_report.py."""
    paths, report = saved(tmp_path, files), parsed(files)["sr"]
    assert [error for path in paths.values() for error in dciodvfy_errors(path)] == []
    assert len(dcmqi_groups(paths["sr"], tmp_path)) == 5
    coded = [item.ConceptCodeSequence[0].CodeValue for item in items_named(report, "Qualitative Difference")]
    assert coded == ["7147002", "15454001", "260388006", "260388006", "373121007", "723506003"]
    assert text_of(report, "Comparison to previous studies").startswith(
        "1 new, 1 larger, 2 unchanged, 1 resolved"
    )
    assert [item.UID for item in items_named(report, "Study Instance UID")] == [PRIOR_UID]


def test_a_stored_document_gives_the_same_files_without_the_prior(long_scan, mixed, files):
    stored = ResultDocument.decode(mixed.encode())
    assert stored.says_the_same_as(mixed)
    assert files_of(stored, [long_scan], [ObjectKind.PICTURES]) == [
        file for file in files if file.kind in (ObjectKind.PICTURES, None)
    ]


def test_a_sign_off_counts_only_what_the_reader_accepted_and_added(long_scan, mixed):
    elsewhere, at_resolved = spine(long_scan.volume, focal=[T9, L4]).lesions
    at_resolved = replace(at_resolved, outline=ball(long_scan.volume, (25, 32, 28), 5))
    document = signed(mixed, rejected=[1, 3], added=[elsewhere, at_resolved])
    assert wording.change_summary(document) == "1 larger, 1 unchanged since 2026-03-01; 3 not compared"
    assert [lesion.place.level for lesion in document.lesions] == ["T7", "T11", "T1", "T9", "L4"]
    assert document.tracking_uids[1] == mixed.tracking_uids[2] == "2.25.1"
    then_ml, now_ml = (each.volume_ml for each in volume_trend(document))
    assert now_ml - then_ml == pytest.approx(document.lesions[0].measurements.volume_ml / 2)


def test_a_revision_without_the_prior_keeps_none_of_its_tracking_uids(long_scan, mixed):
    findings = spine(long_scan.volume, focal=[T1, T4, T7, T11, L2])
    alone = compose([SeriesFindings.of(long_scan.source, findings)], long_scan.source)
    revised = issue(alone, [EarlierResult(mixed, [])], "the prior was another patient's")
    assert set(mixed.tracking_uids.values()) - set(revised.tracking_uids.values()) == {"2.25.1", "2.25.2"}


def test_the_trend_runs_on_from_the_priors_own_without_a_step_between_outlines(long_scan):
    document = comparing(long_scan, "unchanged larger new", focal=[T4, T7, L2])
    new_ml, larger_ml, unchanged_ml = (lesion.measurements.volume_ml for lesion in document.lesions)

    def trend(volumes_ml):
        by_vertebra = [volumes_ml.get(at, []) for at in range(len(document.findings.vertebrae))]
        prior = replace(document.prior, earlier_dates=["20251201"], volumes_ml=by_vertebra)
        return [each.volume_ml for each in volume_trend(replace(document, prior=prior))]

    # The prior outlined both far larger, and had found the second to have grown fourfold.
    last_two = [unchanged_ml + larger_ml / 2, unchanged_ml + larger_ml + new_ml]
    assert trend({T4: [9, 9], T7: [2, 8]}) == pytest.approx([unchanged_ml + larger_ml / 8, *last_two])
    # The first scan did not show T7, so its total is not over the same vertebrae.
    assert trend({T4: [9, 9]}) == pytest.approx(last_two)


@pytest.mark.parametrize("plane", ["axial", "sagittal"])
def test_the_pictures_show_the_same_place_then_and_now_and_colour_what_changed(long_scan, plane):
    findings = spine(long_scan.volume, focal=[(T4, {}), (T7, {})])
    now, then = (replace(long_scan.volume, hu=long_scan.volume.hu.copy()) for _ in range(2))
    for volume, lesions in ((now, findings.lesions), (then, findings.lesions[1:])):
        for lesion in lesions:
            volume.hu[lesion.outline.box][lesion.outline.mask] = 700
    ball(then, (25, 32, 28), 5, 700)
    scan = replace(long_scan, volume=now)
    document = compared_document(scan, findings, "new unchanged", then_hu=then.hu, resolved=[L4])

    def seen(lesion):
        strip = np.asarray(draw_then_and_now(result_of(scan, document), lesion, plane, 100), int)
        before, after, difference = (strip[50, 50 + at * (100 + GAP)] for at in range(3))
        colours = [
            name for name, colour in (("pink", PINK), ("blue", BLUE)) if abs(difference - colour).max() < 20
        ]
        return before[0] > 150, after[0] > 150, colours

    assert [seen(each) for each in (*document.lesions, *document.findings.comparison.resolved)] == [
        (False, True, ["pink"]),
        (True, True, []),
        (True, False, ["blue"]),
    ]
