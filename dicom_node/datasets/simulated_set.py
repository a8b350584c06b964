"""Writing scans with simulated lesions to a folder that `find_cases` and `analyze` can read."""

import re
from collections.abc import Sequence
from pathlib import Path

from pydicom.uid import generate_uid

from dicom_node.datasets.ct_writer import write_ct_series
from dicom_node.datasets.labels.grids import stack_grid
from dicom_node.datasets.labels.label_map import encode_label_map
from dicom_node.datasets.problems import DatasetError
from dicom_node.datasets.scans.found_scan import SIMULATED_DESCRIPTION
from dicom_node.datasets.scans.metadata import LesionMetadata, ScanMetadata, write_metadata
from pipeline.cases import Case, LabelledScan, OnProgress
from pipeline.evaluation.galleries import LesionGallery
from pipeline.imaging.volume import Outline, Volume
from pipeline.simulation.draws import Draws

GALLERY_NAME = "lesions.png"


def write_simulated_set(
    cases: Sequence[Case],
    draws: Draws,
    out: Path,
    *,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> tuple[dict[str, ScanMetadata], dict[str, str]]:
    """Write the set. Returns each new scan's metadata, and the reason for each case that was left out."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DatasetError(f"{out} is not an empty folder, and two sets must not be mixed")
    metadata: dict[str, ScanMetadata] = {}
    left_out: dict[str, str] = {}
    gallery = LesionGallery()
    for done, case in enumerate(cases):
        on_progress("Simulating", done, len(cases))
        for number, drawn in enumerate(draws.insert(case, case.load(), left_out), 1):
            name = _unused_name(f"{case.name}-sim{number}", metadata)
            metadata[name] = _write(case, drawn, out, name)
            # Written after each scan, so that even an interrupted run records its lesions as simulated.
            write_metadata(metadata, out)
            gallery.add(name, drawn.volume, [lesion for lesion in drawn.lesions if lesion.simulated])
    on_progress("Simulating", len(cases), len(cases))
    gallery.draw("Simulated lesions", out / GALLERY_NAME)
    return metadata, left_out


def _unused_name(wanted: str, taken: dict[str, ScanMetadata]) -> str:
    name = re.sub(r"[^\w-]+", "-", wanted).strip("-")
    return _unused_name(f"{name}x", taken) if name in taken else name


def _write(case: Case, scan: LabelledScan, out: Path, name: str) -> ScanMetadata:
    # Nothing of the source's identity is kept, so that no PACS can file this under a real patient.
    study_uid = generate_uid(None)
    attributes = {
        "PatientName": "Simulated^Lesions",
        "PatientID": f"SIMULATED-{study_uid[-12:]}",
        "StudyInstanceUID": study_uid,
        "StudyDescription": SIMULATED_DESCRIPTION,
        "SeriesDescription": SIMULATED_DESCRIPTION,
        "DerivationDescription": "Simulated sclerotic lesions were inserted into a CT by spinecad simulate",
    }
    write_ct_series(scan.volume, out / name, attributes=attributes)
    _write_mask([lesion.outline for lesion in scan.lesions], scan.volume, out / f"{name}_mask.nii.gz")
    if scan.ignored:
        _write_mask(scan.ignored, scan.volume, out / f"{name}_ignore.nii.gz")
    lesions = {
        value: LesionMetadata.model_validate(lesion, from_attributes=True)
        for value, lesion in enumerate(scan.lesions, 1)
    }
    return ScanMetadata(collection=case.credit, patient=case.patient, split=case.split, lesions=lesions)


def _write_mask(outlines: Sequence[Outline], volume: Volume, path: Path) -> None:
    """Write a label mask in which the Nth outline has the value N."""
    path.write_bytes(encode_label_map(dict(enumerate(outlines, 1)), volume, stack_grid(volume)))
