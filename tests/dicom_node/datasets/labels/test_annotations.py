import numpy as np
import pytest
import SimpleITK as sitk

from dicom_node.datasets import find_cases
from dicom_node.datasets.labels.annotations import ellipsoid
from pipeline.imaging.volume import Volume
from tests.dicom_node.datasets.site import (
    LESION_LPS,
    as_image,
    refusal,
    save,
    save_dicom,
    save_scan,
    small_scan,
)
from tests.shared_ct import SHARED_CT, needs_shared_ct

BOX = "case,x_mm,y_mm,z_mm,width,height,depth\n007,-16.5,14.5,-90,12,10,7.5\n"
BOX_ML = np.pi / 6 * 12 * 10 * 7.5 / 1000


@pytest.fixture
def folder(tmp_path):
    save_dicom(tmp_path / "007")
    return tmp_path


def write(folder, text, name="labels.csv"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder


def only_lesion(folder):
    (case,) = find_cases(folder)
    scan = case.load()
    (lesion,) = scan.lesions
    assert not lesion.traced
    geometry = scan.volume.geometry
    return lesion.outline.points_lps_mm(geometry).mean(axis=0), lesion.outline.volume_ml(geometry)


@pytest.mark.parametrize(
    "text",
    [
        BOX,
        "\ufeff" + BOX.replace("\n", "\r\n"),
        BOX.replace(",", ";").replace(".", ","),
        BOX.replace(",", "\t").replace("-", "\N{MINUS SIGN}"),
        "Lesions of 2026\n\n" + BOX.replace("\n", "\n,,,,,,\n"),
        "Depth,Height,Width,Z (mm),Y (mm),X (mm),File Name\n"
        "7.5,10,12,-90 mm,14.5 mm,-16.5 mm,D:\\study\\007\n",
        "PatientID,coordX,coordY,coordZ,size_x,size_y,size_z\n7,-16.5,14.5,-90,12,10,7.5\n",
        "case,r,a,s,w,h,d\n007,16.5,-14.5,-90,12,10,7.5\n",
        "case,x_ras,y_ras,z_ras,dx,dy,dz\n007,16.5,-14.5,-90,12,10,7.5\n",
        "case,x_cm,y_cm,z_cm,width_cm,height_cm,depth_cm\n007,-1.65,1.45,-9,1.2,1,0.75\n",
        "case,xmin,xmax,ymin,ymax,zmin,zmax\n007,-22.5,-10.5,9.5,19.5,-93.75,-86.25\n",
        "case,i1,j1,k1,i2,j2,k2\n007,8,30,3,19,39,5\n",
        "case,x_px,y_px,z_px,width,height,depth\n007,13.5,34.5,4,12,10,3\n",
        "case,column,row,Image number,width_mm,height_mm,depth_mm\n007,13.5,34.5,5,12,10,7.5\n",
    ],
)
def test_the_same_box_however_it_is_written(folder, text):
    centre, volume_ml = only_lesion(write(folder, text))
    assert centre == pytest.approx(LESION_LPS, abs=0.01)
    assert volume_ml == pytest.approx(BOX_ML, rel=0.05)


def test_a_bare_point_is_a_lesion_that_counts(folder):
    centre, volume_ml = only_lesion(write(folder, "case,x,y,z\n007,-16.5,14.5,-90\n"))
    assert centre == pytest.approx(LESION_LPS, abs=0.01)
    assert volume_ml == pytest.approx(0.52, rel=0.08)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("007.csv", "label,l,p,s,defined,selected\nF-1,-16.5,14.5,-90,1,1\n"),
        (
            "007.fcsv",
            "# Markups fiducial file version = 5.6\n# CoordinateSystem = LPS\n"
            "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label\n1,-16.5,14.5,-90,0,0,0,1,1,1,0,F-1\n",
        ),
    ],
)
def test_slicers_points_belong_to_the_scan_they_are_named_for(folder, name, text):
    assert only_lesion(write(folder, text, name))[0] == pytest.approx(LESION_LPS, abs=0.01)


def test_voxel_indices_are_those_of_the_file_as_it_is_stored(tmp_path):
    image = sitk.DICOMOrient(as_image(small_scan().hu), "IRA")
    save(image, tmp_path / "a.nii.gz")
    i, j, k = image.TransformPhysicalPointToContinuousIndex(LESION_LPS)
    centre, volume_ml = only_lesion(write(tmp_path, f"file,i,j,k,w,h,d\na.nii.gz,{i},{j},{k},3,12,10\n"))
    assert centre == pytest.approx(LESION_LPS, abs=0.01)
    assert volume_ml == pytest.approx(BOX_ML, rel=0.05)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,x_mm,y_mm,z_mm\n007,16.5,-14.5,-90\n", "lie on denser bone as RAS millimetres"),
        ("case,x,y,z\n007,13,34,4\n", "lie on denser bone as voxel indices"),
        (
            "case,x,y,z\n007,-16.5,14.5,90\n",
            "line 2 (for 007): LPS (-16.5, 14.5, 90.0) mm is outside the scan",
        ),
        ("case,x,y,z\n007,-16.5,n/a,-90\n", 'line 2: y is "n/a", not a number'),
        ("case,x,y,z\n007,-16.5,,-90\n", "line 2: y is empty"),
        ("case,x,y,z,kind\n007,,,,sclerotic\n", "line 2: x is empty"),
        ("case,x,y,z\n008,-16.5,14.5,-90\n", 'line 2: "008" matches no scan'),
        ("case,x,y,z,type\n007,-16.5,14.5,-90,haemangioma\n", 'the kind "haemangioma" does not say'),
        ("case,x,y,z,diameter\n007,-16.5,14.5,-90,0\n", "each side must be over 0"),
        ("case,x,y,slice\n007,13,34,4\n", "viewers number DICOM slices in different ways"),
        ("case,x_px,y_px,z_mm\n007,13,34,-90\n", "mix units"),
        ("case,x,y,z,width,height\n007,-16.5,14.5,-90,12,10\n", "needs all of width, height and depth"),
        ("case,x,y\n007,-16.5,14.5\n", "labels.csv may hold some"),
        ("case,x,y,z\n", "no rows"),
        (BOX + BOX.splitlines()[1], "line 2 and labels.csv, line 3 mark the same lesion"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused_with_the_cause(folder, text, cause):
    assert cause in refusal(write(folder, text))


def test_a_table_for_several_scans_must_name_them(folder):
    save_scan(folder / "b.nii.gz")
    said = refusal(write(folder, "who,x,y,z\n007,-16.5,14.5,-90\n"))
    assert said == 'labels.csv: it needs a column "case" that names the scan of each row'


def test_ras_is_caught_even_where_the_mirrored_point_is_on_bone_too(tmp_path):
    hu = small_scan().hu
    save(np.where(hu == 30, 200, hu).astype(np.int16), tmp_path / "a.nii.gz")
    assert "denser bone as RAS" in refusal(write(tmp_path, "case,x,y,z\na,16.5,-14.5,-90\n"))
    assert only_lesion(write(tmp_path, "case,x_lps,y_lps,z_lps\na,16.5,-14.5,-90\n"))[0][1] < 0


def test_rows_say_what_is_ignored_and_which_scans_have_no_lesion(folder):
    save_scan(folder / "b.nii.gz")
    write(folder, "case,x,y,z,kind\n007,-16.5,14.5,-90,Mixed\n007,5,12,-81,bone island\nb,,,,\n")
    scans = [case.load() for case in find_cases(folder)]
    assert [(len(scan.lesions), len(scan.ignored)) for scan in scans] == [(1, 1), (0, 0)]


@pytest.mark.parametrize("slice_mm", [1, 5, 10])
@pytest.mark.parametrize("offset", [0, 0.25, 0.5])
def test_a_ball_keeps_its_volume_on_any_slices(slice_mm, offset):
    geometry = small_scan(heights=slice_mm * np.arange(20)).geometry
    geometry = type(geometry)(
        geometry.positions_lps_mm, geometry.row_step_lps_mm, geometry.column_step_lps_mm, slice_mm
    )
    ball = ellipsoid(
        geometry.to_lps((9 + offset, 20.3, 20.1)), 10, Volume(np.zeros((20, 45, 51), np.int16), geometry)
    )
    assert ball.volume_ml(geometry) == pytest.approx(0.524, rel=0.08)


@needs_shared_ct
def test_real_boxes_give_their_sclerotic_spine_lesions_and_ignore_the_rest():
    scans = {case.name: case.load() for case in find_cases(SHARED_CT / "lesion-crops")}
    counts = {name: (len(scan.lesions), len(scan.ignored)) for name, scan in scans.items()}
    assert counts == {"2": (1, 0), "5": (0, 1), "6": (0, 3), "7": (2, 1)}
