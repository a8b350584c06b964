from functools import cache

import numpy as np
import pytest

from pipeline.anatomy import find_anatomy
from pipeline.cascade import find_lesions
from pipeline.cases import LabelledScan
from pipeline.imaging.filters import smooth
from pipeline.lesions.diffuse.whole_vertebrae import examine_vertebrae
from pipeline.model import load_model
from pipeline.scan_facts import ScanFacts
from pipeline.simulation import find_sites, insert_lesions
from pipeline.simulation.diffuse import DiffuseDisease, add_diffuse_sclerosis
from pipeline.simulation.phantom import make_phantom
from pipeline.stages.density import measure_density
from tests.pipeline.spine_scans import lidc_0001_vertebrae, shared, shared_anatomy, with_hu, with_slices
from tests.shared_ct import needs_shared_ct

LOWER = slice(0, 80)
T10, T12 = 17, 19


@cache
def model():
    return load_model()


def examined(volume, facts=ScanFacts()):
    anatomy = find_anatomy(volume)
    return examine_vertebrae(volume, anatomy, measure_density(anatomy), facts=facts)


def lidc_with(added_hu, labels=None):
    """The lower slices of lidc-0001 with sclerosis inside another model's vertebrae, and their true mask."""
    volume, theirs = with_slices(shared("scans/lidc-0001"), LOWER), lidc_0001_vertebrae()[LOWER]
    mask = theirs > 0 if labels is None else np.isin(theirs, labels)
    return with_hu(volume, volume.hu + mask * np.float32(added_hu)), mask


def mottled(mean_hu, spread_hu):
    noise = smooth(np.random.default_rng(0).standard_normal((80, 512, 512), dtype=np.float32), (0.8, 3, 3))
    return np.maximum(mean_hu + spread_hu * noise / noise.std(), 0)


def dice(lesions, truth):
    shared_voxels = sum(truth[each.outline.box][each.outline.mask].sum() for each in lesions)
    return 2 * shared_voxels / (truth.sum() + sum(each.outline.mask.sum() for each in lesions))


@needs_shared_ct
@pytest.mark.parametrize("spread_hu", [0, 150])
def test_a_wholly_sclerotic_spine_is_diffuse_and_outlined_by_vertebra(spread_hu):
    volume, truth = lidc_with(mottled(400, spread_hu))
    findings = find_lesions(volume, model(), threshold=1)
    assert findings.pattern == "diffuse" and not findings.focal_lesions
    # The first is a spinous process, whose body is above the scan.
    assert [each.vertebra_index for each in findings.lesions] == [None, *range(len(findings.vertebrae))]
    assert findings.total_volume_ml == pytest.approx(truth.sum() * volume.geometry.voxel_ml[0], rel=0.15)
    assert dice(findings.lesions, truth) > 0.88
    assert min(findings.involved_percent[1:-1]) > 85
    # Its own marrow is about 100 HU.
    assert np.mean([each.marrow_hu for each in findings.vertebrae]) == pytest.approx(500, abs=25)
    for lesion in findings.lesions:
        voxel = np.rint(volume.geometry.to_index(lesion.centre_lps_mm))
        assert (lesion.outline.indices_zyx == voxel).all(axis=1).any()


@needs_shared_ct
@pytest.mark.parametrize("added_hu", [200, 1000])
def test_faint_sclerosis_on_osteoporosis_and_the_densest_are_both_diffuse(added_hu):
    volume, truth = lidc_with(added_hu)
    lesions = examined(volume).lesions
    assert all(each.diffuse and not each.measurements.possible_bone_island for each in lesions)
    assert dice(lesions, truth) > 0.88


@needs_shared_ct
def test_two_ivory_vertebrae_are_two_focal_lesions_each_found_whole():
    volume, truth = lidc_with(300, [T10, T12])
    findings = find_lesions(volume, model())
    assert findings.pattern == "focal"
    large = [each for each in findings.lesions if each.measurements.volume_ml > 2]
    assert [each.place.level for each in large] == ["T10", "T12"]
    assert dice(large, truth) > 0.85


@needs_shared_ct
def test_many_separate_lesions_beside_ivory_vertebrae_are_not_diffuse():
    with_ivory = LabelledScan(lidc_with(400, (T10, T12))[0])
    scan = insert_lesions(with_ivory, seed=0, count=40, styles=["round", "lobulated"])

    lesions = examined(scan.volume).lesions

    assert len(scan.lesions) > 15
    assert lesions and all(each.ivory for each in lesions)


@needs_shared_ct
def test_a_focal_lesion_in_a_spared_vertebra_stays_and_is_no_bone_island():
    volume, _ = lidc_with(400, range(T10, 25))
    z, y, x = np.argwhere(lidc_0001_vertebrae() == T10 - 2).T
    body = y < y.min() + 35
    rows, columns = np.ogrid[:512, :512]
    middle = round(z[body].mean())
    volume.hu[middle - 1 : middle + 2, np.hypot(rows - y[body].mean(), columns - x[body].mean()) < 6] = 1100
    findings = find_lesions(volume, model())
    assert findings.diffuse_lesions[0].place.level == "T10"
    (focal,) = (each for each in findings.focal_lesions if each.place.level == "T8")
    assert focal.measurements.mean_hu > 885 and not focal.measurements.possible_bone_island


@needs_shared_ct
@pytest.mark.parametrize("name", ["pancreas-cb-001", "qin-lsc-0014", "pelvic-ref-003"])
def test_dense_normal_marrow_and_severe_wear_are_not_sclerosis(name):
    anatomy = shared_anatomy(name)
    whole = examine_vertebrae(shared(f"scans/{name}"), anatomy, measure_density(anatomy))
    assert not whole.lesions
    assert max(each.marrow_hu or 0 for each in whole.vertebrae) > 280


@needs_shared_ct
@pytest.mark.parametrize("slices", [slice(0, 33), slice(16, 31)])
def test_dense_normal_marrow_beside_enhancing_kidneys_is_not_sclerosis_in_a_short_scan(slices):
    assert not examined(with_slices(shared("scans/pancreas-cb-001"), slices)).lesions


@needs_shared_ct
@pytest.mark.parametrize(
    ("facts", "diffuse"),
    [(ScanFacts(age_years=25), False), (ScanFacts(tube_kv=80), False), (ScanFacts(70), True)],
)
def test_marrow_of_300_hu_is_normal_in_the_young_and_at_a_low_tube_voltage(facts, diffuse):
    assert any(each.diffuse for each in examined(lidc_with(200)[0], facts).lesions) is diffuse


@needs_shared_ct
def test_a_vertebra_that_is_not_examined_has_no_marrow_and_no_volume():
    anatomy = shared_anatomy("4dlung-113")  # Rods start at T7.
    vertebrae = examine_vertebrae(shared("scans/4dlung-113"), anatomy, measure_density(anatomy)).vertebrae
    by_level = {each.level: each for each in vertebrae}
    assert {(by_level[level].marrow_hu, by_level[level].volume_ml) for level in ("T7", "T9")} == {
        (None, None)
    }
    assert 120 < by_level["T4"].marrow_hu < 170 and 10 < by_level["T4"].volume_ml < 25


def test_the_volume_rises_with_confluent_disease_and_stays_near_the_truth():
    volume = make_phantom(vertebrae=5, lesions=False).volume
    anatomy, sites, volumes_ml = find_anatomy(volume), find_sites(volume), []
    for share in (0.6, 0.8, 1):
        disease = DiffuseDisease(share_of_bone=share)
        scan = add_diffuse_sclerosis(volume, anatomy, sites, disease, seed=0)
        lesions = examined(scan.volume).lesions
        volumes_ml.append(sum(each.measurements.volume_ml for each in lesions))
        true_ml = sum(each.outline.volume_ml(volume.geometry) for each in scan.lesions)
        assert all(each.diffuse for each in lesions) and volumes_ml[-1] == pytest.approx(true_ml, rel=0.25)
    assert volumes_ml == sorted(volumes_ml)
