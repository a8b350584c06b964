"""Writing the result of one series into a folder, for `spinecad analyze`."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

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
from dicom_node.results.result import Result, SourceScan
from dicom_node.results.result_file import FINDINGS_JSON, ResultFile
from pipeline.findings import Findings
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import Volume

_OUR_FILES = re.compile(
    r"findings\.json|(seg|sr|kos|gsps(-\d+)?)\.dcm|(summary(-\d+)?|lesion-\d+)\.(dcm|png)"
)


def write_folder(
    folder: Path,
    source: Source | None,
    volume: Volume | None,
    findings: Findings,
    kinds: Collection[ObjectKind] = tuple(ObjectKind),
) -> Result:
    """Write the result of one series' findings. A series that is not CT gets only findings.json."""
    scans = [(source, volume)] if source else []
    source = source or Source(pydicom.Dataset())
    document = compose([SeriesFindings.of(source, findings)], source)
    is_ct = attributes_of(source.dataset).text("SOPClassUID") in CT_SOP_CLASSES
    return write_document(folder, document, scans, kinds if is_ct else ())


def write_document(
    folder: Path,
    document: ResultDocument,
    scans: Sequence[SourceScan],
    kinds: Collection[ObjectKind] = tuple(ObjectKind),
) -> Result:
    """Write the DICOM objects, a PNG of each picture, and last findings.json.

    An earlier result in the folder is removed, so that its SEG cannot be mistaken for this result's.
    """
    *objects, last = build_files(document, scans, kinds)
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / FINDINGS_JSON).exists():
        for path in folder.iterdir():
            if _OUR_FILES.fullmatch(path.name):
                path.unlink()
    in_threads(partial(_write_file, folder), objects)
    _write_file(folder, last)
    return Result(document, scans)


def _write_file(folder: Path, file: ResultFile) -> None:
    path = folder / file.name
    path.write_bytes(file.content)
    if file.kind is ObjectKind.PICTURES:
        dataset = pydicom.dcmread(BytesIO(file.content))
        pixels = np.frombuffer(dataset.PixelData, np.uint8, dataset.Rows * dataset.Columns * 3)
        # One fixed filter takes under half the time of Pillow's search for the best, for 3% more bytes.
        png = imagecodecs.png_encode(
            pixels.reshape(dataset.Rows, dataset.Columns, 3), level=1, filter=imagecodecs.PNG.FILTER.UP
        )
        path.with_suffix(".png").write_bytes(png)
