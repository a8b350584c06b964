import base64
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from dicom_node.review.scan_cache import DecodedScan
from dicom_node.review.slices import cut_slice
from pipeline.findings import Lesion, Place
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.measurement import measure

PRONE = Geometry(np.outer(np.arange(40), [0, 0, 2.0]), np.array([0, -1.0, 0]), np.array([-1.0, 0, 0]), 2.0)


def cube(z, number):
    volume = Volume(np.full((40, 40, 40), 500, np.int16), PRONE)
    outline = Outline((z, 10, 20), np.ones((4, 4, 4), bool))
    centre = tuple(outline.points_lps_mm(PRONE).mean(axis=0).tolist())
    return Lesion(
        number, 0.9, centre, outline, measure(volume, outline), Place("L1", "lumbar", "left", "body")
    )


@pytest.mark.parametrize(
    ("plane", "centre", "box_mm"),
    [
        ("axial", (-25, -6, 20.4), (1.5, 5.5, -7.5, -3.5)),
        ("sagittal", (-21, -6, 20), (-7.5, -3.5, -3, 5)),
        ("coronal", (-25, -11, 20), (1.5, 5.5, -3, 5)),
    ],
)
def test_a_slice_shows_a_lesion_and_its_outline_where_it_lies_in_the_patient(plane, centre, box_mm):
    lesion, hu = cube(8, 7), np.zeros((40, 40, 40), np.int16)
    hu[lesion.outline.box] = 1000
    scan = DecodedScan(Volume(hu, PRONE), [f"image {z}" for z in range(40)], {})
    cut = cut_slice(scan, [lesion, cube(32, 1)], plane, centre, 30, (0, 1000))
    assert set(cut.outlines) == {7}
    u, v = np.array([point.split() for point in cut.outlines[7].strip("MZ").split("L")], float).T
    assert (u.min(), u.max(), v.min(), v.max()) == pytest.approx(box_mm, abs=0.6)
    picture = np.array(Image.open(BytesIO(base64.b64decode(cut.image.split(",")[1]))))
    rows, columns = np.nonzero(picture > 127)
    assert (columns.mean() - 14.5, rows.mean() - 14.5) == pytest.approx((u.mean(), v.mean()), abs=0.6)


def test_a_lesion_that_a_series_sees_in_pieces_has_an_outline_around_each():
    scan = DecodedScan(Volume(np.zeros((40, 40, 40), np.int16), PRONE), [""] * 40, {})
    cut = cut_slice(scan, [cube(8, 7), cube(14, 7)], "sagittal", (-21, -11, 25), 60, (0, 1000))
    assert cut.outlines[7].count("M") == 2
