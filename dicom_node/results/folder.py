"""Writing the result of one scan into a folder, for `spinecad analyze`."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from types import MappingProxyType
from typing import Any

import imagecodecs
import numpy as np
import pydicom

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.headers.character_set import attributes_of
from dicom_node.reading.source import Source
from dicom_node.results.document.composing import compose
from dicom_node.results.document.result_document import ResultDocument, SeriesFindings
from dicom_node.results.files import build_files
from dicom_node.results.folder_files import LABEL_MAP, UNFINISHED, remove_result
from dicom_node.results.result import Result, SourceScan
from dicom_node.results.result_file import FINDINGS_JSON, ResultFile
from pipeline.findings import Findings
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import Volume


def write_folder(
    folder: Path,
    source: Source | None,
    volume: Volume | None,
    findings: Findings,
    kinds: Collection[ObjectKind] = tuple(ObjectKind),
    *,
    more_json: Mapping[str, Any] = MappingProxyType({}),
) -> Result:
    """Write the result of one series' findings. A series that is not CT gets only findings.json."""
    scans = [(source, volume)] if source else []
    source = source or Source(pydicom.Dataset())
    document = compose([SeriesFindings.of(source, findings)], source)
    is_ct = attributes_of(source.dataset).text("SOPClassUID") in CT_SOP_CLASSES
    return write_document(folder, document, scans, kinds if is_ct else (), more_json=more_json)


def write_document(
    folder: Path,
    document: ResultDocument,
    scans: Sequence[SourceScan],
    kinds: Collection[ObjectKind] = tuple(ObjectKind),
    *,
    as_dicom: bool = True,
    label_map: bytes | None = None,
    more_json: Mapping[str, Any] = MappingProxyType({}),
) -> Result:
    """Write the DICOM objects, a PNG of each picture, any label map, and last findings.json.

    An earlier result in the folder is removed, so that its SEG cannot be mistaken for this result's. A folder
    has a findings.json only while its result is whole, even if the process is killed.

    Without `as_dicom` the source only stands in for an image file, so no object or UID is written.
    """
    *objects, last = build_files(document, scans, kinds)
    folder.mkdir(parents=True, exist_ok=True)
    remove_result(folder)
    in_threads(partial(_write_file, folder, as_dicom), objects)
    if label_map:
        (folder / LABEL_MAP).write_bytes(label_map)
    said = json.loads(last.content, object_hook=None if as_dicom else _without_identifiers)
    (folder / UNFINISHED).write_text(json.dumps({**said, **more_json}, indent=2) + "\n")
    (folder / UNFINISHED).replace(folder / FINDINGS_JSON)
    return Result(document, scans)


def _without_identifiers(said: dict[str, Any]) -> dict[str, Any]:
    return said | dict.fromkeys(said.keys() & {"patient_id", "study_uid", "series_uid", "sop_instance_uid"})


def _write_file(folder: Path, as_dicom: bool, file: ResultFile) -> None:
    path = folder / file.name
    if as_dicom:
        path.write_bytes(file.content)
    if file.kind is ObjectKind.PICTURES:
        dataset = pydicom.dcmread(BytesIO(file.content))
        pixels = np.frombuffer(dataset.PixelData, np.uint8, dataset.Rows * dataset.Columns * 3)
        # One fixed filter takes under half the time of Pillow's search for the best, for 3% more bytes.
        png = imagecodecs.png_encode(
            pixels.reshape(dataset.Rows, dataset.Columns, 3), level=1, filter=imagecodecs.PNG.FILTER.UP
        )
        path.with_suffix(".png").write_bytes(png)
