from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pipeline.cascade import find_lesions
from pipeline.comparison import AnalysedScan, compare
from pipeline.findings import ChangeKind
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import AIR_HU, Volume
from pipeline.model import load_model
from pipeline.simulation import find_sites
from pipeline.simulation.diffuse import add_diffuse_sclerosis
from tests.pipeline.spine_scans import between, shared, voxels_lps_mm, with_hu, without
from tests.shared_ct import needs_shared_ct

pytestmark = needs_shared_ct
TURN, SHIFT_MM = Rotation.from_euler("xyz", (5, -4, 12), degrees=True).as_matrix(), np.array([30, -80, 400])
model = cache(load_model)


def analysed(volume):
    return AnalysedScan(volume, find_lesions(volume, model()))


@cache
def real(folder):
    """Cut down to the spine, for speed. hcc-009 has a dense focus in T12, in both its scans."""
    whole = analysed(shared(folder))
    geometry = whole.volume.geometry
    _, y, x = geometry.to_index(np.mean(whole.findings.canal_lps_mm, axis=0)).astype(int) - 110
    geometry = replace(
        geometry, positions_lps_mm=geometry.first_voxels_lps_mm((0, y, x), len(whole.volume.hu))
    )
    return analysed(Volume(whole.volume.hu[:, y : y + 220, x : x + 220], geometry))


def later():
    return real("scans/hcc-009")


def earlier():
    return real("second-scans/hcc-009")


def centre(scan, level):
    return np.array(next(each.centre_lps_mm for each in scan.findings.vertebrae if each.level == level))


def with_balls(scan, *balls):
    """Each ball is a point, a radius and the HU to add."""
    points = voxels_lps_mm(scan.volume)
    added = sum(
        hu * np.clip(0.5 + (mm - np.linalg.norm(points - at, axis=-1)) / 2, 0, 1) for at, mm, hu in balls
    )
    return with_hu(scan.volume, scan.volume.hu + added)


def at_level(findings, level):
    own = [each for each in findings.lesions if each.place.level == level]
    return max(own, key=lambda each: each.measurements.volume_ml)


def unmarked(scan):
    return replace(scan, findings=replace(scan.findings, lesions=(), candidates=()))


def unnamed(scan):
    vertebrae = tuple(replace(each, level=None, region=None) for each in scan.findings.vertebrae)
    lesions = tuple(replace(each, place=replace(each.place, level=None)) for each in scan.findings.lesions)
    return replace(scan, findings=replace(scan.findings, vertebrae=vertebrae, lesions=lesions))


@cache
def real_comparison():
    return compare(later(), [earlier()])


def in_earlier(level):
    """The place in the earlier scan of a vertebra's centre in the later."""
    at = [each.level for each in later().findings.vertebrae].index(level)
    return real_comparison().comparison.registrations[at].to_prior(centre(later(), level))


@cache
def diseased():
    """Now and then: T11 is new, L1 has doubled, and L2 is gone. L4 lies below the earlier scan."""
    now = with_balls(later(), *((centre(later(), level), 7, 550) for level in ("T11", "L1", "L4")))
    then = with_balls(earlier(), (in_earlier("L1"), 7 / 2 ** (1 / 3), 550), (in_earlier("L2"), 7, 550))
    return analysed(now), analysed(then)


def test_a_real_rescan_shows_no_change_and_keeps_the_focus_its_number():
    findings = real_comparison()

    focus = at_level(findings, "T12")
    assert focus.change.prior_number == at_level(earlier().findings, "T12").number
    assert focus.change.prior_volume_ml == pytest.approx(focus.measurements.volume_ml, rel=0.15)
    assert {each.change.kind for each in findings.lesions if each.change.registration} == {
        ChangeKind.UNCHANGED
    }
    assert findings.comparison.resolved == ()
    assert [each is not None for each in findings.comparison.registrations] == [True] * 6 + [False] * 2


def test_new_larger_resolved_and_not_compared_are_told_apart():
    now, then = diseased()

    findings = compare(now, [then])

    new, larger, beyond = (at_level(findings, level) for level in ("T11", "L1", "L4"))
    assert (new.change.kind, new.change.prior_volume_ml, new.change.prior_number) == (ChangeKind.NEW, 0, None)
    assert larger.change.kind is ChangeKind.LARGER
    assert larger.measurements.volume_ml / larger.change.prior_volume_ml == pytest.approx(2, rel=0.2)
    assert (beyond.change.kind, beyond.change.reason) == (ChangeKind.NOT_COMPARED, "outside the prior scan")
    (gone,) = findings.comparison.resolved
    assert gone.prior_number == at_level(then.findings, "L2").number
    assert gone.centre_lps_mm == pytest.approx(centre(later(), "L2"), abs=3)


def test_the_other_way_round_a_lesion_beyond_the_scan_is_not_resolved():
    then, now = diseased()

    findings = compare(now, [then])

    assert at_level(findings, "L1").change.kind is ChangeKind.SMALLER
    assert [each.place.level for each in findings.comparison.resolved] == ["T11"]
    assert at_level(then.findings, "L4").number not in findings.comparison.remaining


def test_what_the_priors_field_of_view_cuts_off_is_not_new():
    """As a reconstruction for the heart or the liver may cut off the spinous processes."""
    then = earlier()
    behind_canal_mm = voxels_lps_mm(then.volume)[..., 1] - np.median(then.findings.canal_lps_mm, axis=0)[1]
    cut = analysed(with_hu(then.volume, np.where(behind_canal_mm > 20, AIR_HU, then.volume.hu)))

    findings = compare(later(), [cut])

    assert any(findings.comparison.registrations)
    assert {each.change.kind for each in findings.lesions} <= {ChangeKind.UNCHANGED, ChangeKind.NOT_COMPARED}


def test_a_lesion_that_one_scan_did_not_mark_is_neither_new_nor_resolved():
    now, then = diseased()

    findings = compare(now, [unmarked(then)])
    assert [at_level(findings, level).change.kind for level in ("T12", "L1")] == ["unchanged", "larger"]

    comparison = compare(unmarked(later()), [earlier()]).comparison
    assert comparison.resolved == ()
    assert at_level(earlier().findings, "T12").number in comparison.remaining


def test_faint_new_sclerosis_is_marked_without_the_cascade_and_followed_after_that():
    faint = unmarked(AnalysedScan(with_balls(later(), (centre(later(), "L1"), 7, 110)), later().findings))

    findings = compare(faint, [unmarked(earlier())])

    (found,) = findings.lesions
    assert (found.number, found.change.kind, found.place.level) == (1, ChangeKind.NEW, "L1")
    assert found.is_reported(findings.threshold) and found.score < findings.threshold
    assert found.measurements.volume_ml == pytest.approx(4 / 3 * np.pi * 0.7**3, rel=0.35)
    (followed,) = compare(faint, [replace(faint, findings=findings)]).lesions
    assert (followed.change.kind, followed.change.prior_number) == (ChangeKind.UNCHANGED, 1)


def test_contrast_agent_and_tube_voltage_are_no_change():
    hu = later().volume.hu
    denser = with_hu(later().volume, hu + 30 + 0.25 * (hu - 50).clip(0))

    findings = compare(AnalysedScan(denser, later().findings), [earlier()])

    assert len(findings.lesions) == len(later().findings.lesions)
    assert at_level(findings, "T12").change.kind is ChangeKind.UNCHANGED


def test_a_lesion_in_a_gap_of_the_prior_is_not_new_unless_another_series_shows_the_place():
    z_mm = in_earlier("T11")[2]
    with_gap = analysed(without(earlier().volume, z_mm - 10, z_mm + 10))

    change = at_level(compare(diseased()[0], [with_gap]), "T11").change
    assert (change.kind, change.reason) == ("not_compared", "not examined in the prior scan (missing slices)")

    change = at_level(compare(diseased()[0], [with_gap, earlier()]), "T11").change
    assert (change.kind, change.registration.prior_series) == (ChangeKind.NEW, 1)


def test_a_known_movement_is_found_without_any_level_name():
    old = later().volume.geometry
    steps = TURN @ old.row_step_lps_mm, TURN @ old.column_step_lps_mm
    moved = Volume(later().volume.hu, Geometry(old.positions_lps_mm @ TURN.T + SHIFT_MM, *steps, 2.5))

    findings = compare(unnamed(later()), [unnamed(analysed(moved))])

    for vertebra, registration in list(
        zip(findings.vertebrae, findings.comparison.registrations, strict=True)
    )[1:-1]:
        points = vertebra.centre_lps_mm + 25 * np.eye(3)
        assert registration.to_prior(points) == pytest.approx(points @ TURN.T + SHIFT_MM, abs=0.5)


def test_levels_are_carried_over_and_counted_on():
    findings = compare(unnamed(later()), [earlier()])

    levels = tuple(each.level for each in later().findings.vertebrae)
    assert tuple(each.level for each in findings.vertebrae) == findings.comparison.carried_levels == levels
    assert [each.place.level for each in findings.lesions] == [
        each.place.level for each in later().findings.lesions
    ]


def test_a_prior_that_counts_differently_is_noted_and_renames_nothing():
    own = earlier().findings.vertebrae
    miscounted = tuple(replace(each, level=above.level) for above, each in pairwise(own))

    findings = compare(
        later(), [replace(earlier(), findings=replace(earlier().findings, vertebrae=miscounted))]
    )

    assert findings.vertebrae == later().findings.vertebrae
    assert findings.notes == ("The prior's count of the vertebrae differs: T10 here is its T9.",)
    assert at_level(findings, "T12").change.kind is ChangeKind.UNCHANGED


def test_diffuse_sclerosis_is_new_then_unchanged():
    volume, anatomy = earlier().volume, earlier().anatomy
    diffuse = analysed(add_diffuse_sclerosis(volume, anatomy, find_sites(volume, anatomy), seed=1).volume)

    findings = compare(diffuse, [later()])

    assert [at_level(findings, level).change.kind for level in ("T11", "T12", "L1")] == [
        "new",
        "larger",
        "new",
    ]
    again = compare(diffuse, [diffuse])
    assert {each.change.kind for each in again.diffuse_lesions if each.vertebra_index} == {
        ChangeKind.UNCHANGED
    }


def test_a_stranger_is_refused_and_the_findings_stay_as_they_were():
    findings = compare(later(), [analysed(shared("scans/crlm-1004"))])

    assert findings.comparison.other_person and "bones differ" in findings.comparison.refusal
    assert replace(findings, comparison=None) == later().findings


def test_a_neighbouring_vertebra_is_not_taken_for_the_same_one():
    z_mm = (centre(later(), "T12")[2] + centre(later(), "L1")[2]) / 2
    upper, lower = (analysed(between(later().volume, *ends)) for ends in ((z_mm, np.inf), (-np.inf, z_mm)))

    comparison = compare(upper, [lower]).comparison

    assert comparison.refusal and not comparison.other_person


def test_a_prior_with_no_spine_is_refused():
    prior = analysed(with_hu(earlier().volume, earlier().volume.hu.clip(max=50)))

    assert compare(later(), [prior]).comparison.refusal == "the prior scan could not be analysed"


def test_an_enhancing_kidney_that_has_moved_against_the_spine_is_not_new_sclerosis():
    volume = shared("second-scans/tcga-bc-a3kf")
    as_at_100_kv = with_hu(volume, volume.hu + 0.2 * (volume.hu - 50).clip(0))

    findings = compare(analysed(as_at_100_kv), [analysed(shared("scans/tcga-bc-a3kf"))])

    assert findings.comparison.refusal is None and not findings.lesions
