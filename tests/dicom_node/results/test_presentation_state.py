import subprocess

import numpy as np
from PIL import Image
from skimage.draw import polygon2mask

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.scan import read_scan
from tests.dicom_node.reading.variants import as_datasets, save, store
from tests.dicom_node.results.examples import findings_of, noise, received, three_balls, written
from tests.dicom_node.results.validators import dcmpschk
from tests.peers.dcmtk import program


def test_the_outlines_enclose_exactly_the_lesions_pixels(example):
    scan, findings = example
    state = received(scan, findings, [ObjectKind.GSPS])["gsps"]
    uids = [each.header.sop_instance_uid for each in scan.source.slices]
    enclosed = np.zeros(scan.volume.hu.shape, bool)
    for annotation in state.GraphicAnnotationSequence[1:]:
        z = uids.index(annotation.ReferencedImageSequence[0].ReferencedSOPInstanceUID)
        for line in annotation.GraphicObjectSequence:
            enclosed[z] |= polygon2mask(
                enclosed.shape[1:], np.reshape(line.GraphicData, (-1, 2))[:, ::-1] - 0.5
            )
    assert np.array_equal(enclosed, scan.volume.hu >= 400)


def test_dcmtk_accepts_it_and_shows_the_ct_in_the_bone_window(tmp_path):
    volume = noise()
    outlines = three_balls(volume)
    sources = as_datasets(volume)
    for source, hu in zip(sources, volume.hu, strict=True):
        store(source, hu, signed=False, intercept=-1024)
    paths = save(sources, tmp_path / "ct")
    state = written(tmp_path, read_scan(paths), findings_of(volume, outlines), [ObjectKind.GSPS])["gsps"]
    assert "Test passed" in dcmpschk(state)
    subprocess.run([program("dcmp2pgm"), "-p", state, paths[9], tmp_path / "shown.pgm"], check=True)
    assert abs(Image.open(tmp_path / "shown.pgm").getpixel((30, 14)) - 255 * 800 / 1300) < 2


def test_each_rescale_gets_a_state_of_its_own(tmp_path):
    volume = noise()
    outlines = three_balls(volume)
    sources = as_datasets(volume)
    for z, source in enumerate(sources):
        store(source, volume.hu[z], signed=False, intercept=-1024 if z < 6 else -2000)
    states = received(read_scan(save(sources, tmp_path)), findings_of(volume, outlines), [ObjectKind.GSPS])
    images = {
        state.RescaleIntercept: [
            image.ReferencedSOPInstanceUID
            for image in state.ReferencedSeriesSequence[0].ReferencedImageSequence
        ]
        for state in states.values()
    }
    uids = [source.SOPInstanceUID for source in sources]
    assert images == {-1024: uids[:6], -2000: uids[6:]}
