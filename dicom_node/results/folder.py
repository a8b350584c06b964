"""A result as a folder of files."""

import re
from collections.abc import Collection
from pathlib import Path

from PIL import Image

from dicom_node.reading.formats import CT_SOP_CLASSES
from dicom_node.reading.source import Source
from dicom_node.results.findings_json import findings_json
from dicom_node.results.kinds import Kind
from dicom_node.results.objects import build_objects
from dicom_node.results.study import attributes_of
from pipeline.findings import Findings
from pipeline.volume import Volume

_OUR_FILES = re.compile(
    r"findings\.json|(seg|sr|kos|gsps(-\d+)?)\.dcm|(summary(-\d+)?|lesion-\d+)\.(dcm|png)"
)


def write_folder(
    folder: Path,
    source: Source | None,
    volume: Volume | None,
    findings: Findings,
    kinds: Collection[Kind] = tuple(Kind),
) -> list[Path]:
    """Write the DICOM objects, a PNG of each picture, and last findings.json; return their paths.

    What is not CT gets findings.json alone. An earlier result in the folder is removed, so that its SEG
    cannot be taken for this one's.
    """
    objects = []
    if source and attributes_of(source.dataset).text("SOPClassUID") in CT_SOP_CLASSES:
        objects = build_objects(source, volume, findings, kinds)
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "findings.json").exists():
        for path in folder.iterdir():
            if _OUR_FILES.fullmatch(path.name):
                path.unlink()
    paths = []
    for each in objects:
        paths.append(folder / each.name)
        paths[-1].write_bytes(each.encoded())
        if each.kind is Kind.PICTURES:
            paths.append(paths[-1].with_suffix(".png"))
            picture = Image.frombytes(
                "RGB", (each.dataset.Columns, each.dataset.Rows), each.dataset.PixelData
            )
            picture.save(paths[-1], compress_level=1)
    paths.append(folder / "findings.json")
    paths[-1].write_text(findings_json(source, volume, findings), encoding="utf-8")
    return paths
