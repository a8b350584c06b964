"""The series of dual-energy and photon-counting scanners, as their manufacturers label them."""

import numpy as np
import pytest
from pydicom import uid

from dicom_node.reading.scan import read_scan
from dicom_node.reading.scan_facts import read_scan_facts
from pipeline.imaging.volume import Volume
from tests.dicom_node.reading.variants import (
    ORIGINAL,
    as_datasets,
    as_enhanced,
    assert_same,
    item,
    same_series,
    save,
    small_volume,
    transcode,
)

VOLUME = small_volume([0, 2.5, 5])


def tissues(*hu):
    volume = Volume(VOLUME.hu.copy(), VOLUME.geometry)
    volume.hu[:, 10, 10 : 10 + len(hu)] = hu
    return volume


def standard(kev):
    energy = [item(MonoenergeticEnergyEquivalent=kev)]
    return {"ImageType": [*ORIGINAL, "VMI"], "MultienergyCTCharacteristicsSequence": energy}


@pytest.mark.parametrize(
    ("attributes", "kev"),
    [
        (standard(52.5) | {"SeriesDescription": "70 keV"}, 52.5),
        ({"ImageType": [*ORIGINAL, "VMI", "CT_SOM10 DEMEP", "ME45KEV", "COUNT"]}, 45),
        ({"SeriesDescription": "MonoE 40keV[HU]"}, 40),
        ({"SeriesDescription": "DE Abd 1.5 Q30f Monoenergetic Plus 190 keV"}, 190),
        ({"SeriesDescription": "Body 0.5 CE_35KeV"}, 35),
        ({"SeriesDescription": "Abd Qr40 VMI_55"}, 55),
        ({"ImageComments": "Monochromatic, 50.0 keV"}, 50),
    ],
    ids=str,
)
def test_the_energy_is_stated_and_replaces_the_tube_voltage(tmp_path, attributes, kev):
    scan = read_scan(save(as_datasets(VOLUME, KVP=80, **attributes), tmp_path))
    assert scan.notes[0] == f"Virtual monoenergetic images at {kev} keV."
    assert read_scan_facts(scan.source.dataset).tube_kv is None


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_the_energy_is_read_from_ges_private_block_and_from_an_enhanced_object(tmp_path, syntax):
    datasets = as_datasets(VOLUME, ImageType=[*ORIGINAL, "GSI MONO"])
    for dataset in datasets:
        dataset.private_block(0x0053, "OTHER", create=True).add_new(0x75, "DS", 90)
        dataset.private_block(0x0053, "GEHC_CT_ADVAPP_001", create=True).add_new(0x75, "DS", 50)
    enhanced = as_enhanced(as_datasets(VOLUME))
    enhanced.SharedFunctionalGroupsSequence[0].MultienergyCTCharacteristicsSequence = [
        item(MonoenergeticEnergyEquivalent=50)
    ]
    for name, objects in (("ge", datasets), ("enhanced", [enhanced])):
        assert "at 50 keV" in read_scan(transcode(save(objects, tmp_path / name), syntax)).notes[0]


@pytest.mark.parametrize(
    ("kev", "hu"),
    [(40, [-150, 40, 330, 1510, 2830]), (50, [-120, 40, 240, 1050, 1970]), (150, [-80, 40, 110, 390, 700])],
)
def test_bone_is_read_at_its_attenuation_at_70_kev_and_that_is_stated(tmp_path, kev, hu):
    scan = read_scan(save(as_datasets(tissues(*hu), **standard(kev)), tmp_path))
    np.testing.assert_allclose(scan.volume.hu[0, 10, 10:15], [hu[0], 40, 160, 650, 1200], atol=5)
    assert len(scan.notes) == 2
    assert "converted to its attenuation at 70 keV" in scan.notes[1]


def test_metal_stays_metal_and_where_it_saturates_is_told_from_bone_by_its_size(tmp_path):
    assert read_scan(save(as_datasets(tissues(20000), **standard(40)), tmp_path)).volume.hu.max() > 3071
    volume = small_volume(np.arange(20) * 2.5, pixel_mm=(1, 1))
    rod, cortex, island = np.s_[:, 6:12, 6:12], np.s_[:, 6:26, 30:32], np.s_[3:7, 6:16, 16:26]
    volume.hu[rod] = volume.hu[cortex] = volume.hu[island] = 3071
    scan = read_scan(save(as_datasets(volume, **standard(40)), tmp_path / "saturated"))
    assert [np.median(scan.volume.hu[part]) for part in (rod, cortex, island)] == [3071, 1298, 1298]
    assert "a small implant may pass for bone" in scan.notes[-1]


@pytest.mark.parametrize(
    ("attributes", "note"),
    [
        (standard(70), "Virtual monoenergetic images at 70 keV."),
        ({"ImageType": [*ORIGINAL, "VMI"]}, "an energy that is not stated"),
        ({"SeriesDescription": "Abd 3.0 Q30f VNC"}, "Virtual non-contrast"),
        ({"SeriesDescription": "GSI 2.5mm VUE"}, "Virtual non-contrast"),
        ({"SeriesDescription": "Vue axiale 100 kV, monophasique 70 s"}, None),
        ({"SeriesDescription": "AC for 511 keV"}, None),
    ],
    ids=str,
)
def test_other_series_are_read_as_they_are(tmp_path, attributes, note):
    scan = read_scan(save(as_datasets(VOLUME, **attributes), tmp_path))
    assert_same(scan.volume, VOLUME)
    assert [note in each for each in scan.notes] == [True] * bool(note)


def test_of_several_energies_in_one_series_the_nearest_to_70_kev_is_read(tmp_path):
    low = as_datasets(tissues(3000), ImageComments="40 keV")
    usual = as_datasets(VOLUME, ImageComments="70 keV", **same_series(low[0]))
    assert_same(read_scan(save([*low, *usual], tmp_path)).volume, VOLUME)
