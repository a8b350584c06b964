"""Giving each label file and each row to its scan, and reading them against it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.datasets.collection import Entry
from dicom_node.datasets.inventory import Inventory
from dicom_node.datasets.labels import Labels
from dicom_node.datasets.mark_tables import Mark, MarkTable, read_marks
from dicom_node.datasets.marks import FrameDoubts, mark_labels
from dicom_node.datasets.masks import read_mask
from dicom_node.datasets.names import ScanIndex, is_generic
from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans import FoundScan
from dicom_node.datasets.segmentations import read_segmentation


@dataclass
class Sources:
    """Where one scan's labels are. Files are kept with the names that messages call them by."""

    masks: dict[Path, str] = field(default_factory=dict)
    segmentations: dict[Path, str] = field(default_factory=dict)
    marks: list[tuple[MarkTable, Mark]] = field(default_factory=list)


def find_sources(
    inventory: Inventory, scans: Sequence[FoundScan], problems: Problems
) -> dict[FoundScan, Sources]:
    """Only scans that have a label are in the result. Tables with no coordinates join `inventory.unread`."""
    index = ScanIndex(scans)
    by_uid = {scan.series_uid: scan for scan in scans if scan.series_uid}
    sources: dict[FoundScan, Sources] = defaultdict(Sources)
    for path in inventory.masks:
        name = inventory.within(path)
        with problems.gathered(str(name)):
            sources[index.for_file(name)].masks[path] = str(name)
    for path, uids in inventory.segmentations.items():
        name = inventory.within(path)
        with problems.gathered(str(name)):
            scan = next((by_uid[uid] for uid in sorted(uids) if uid in by_uid), None)
            if scan is None and uids and by_uid:
                raise DatasetError(f"it was drawn on series {min(uids)}, which is not among the scans")
            sources[scan or index.for_file(name)].segmentations[path] = str(name)
    for path in inventory.tables:
        with problems.gathered(str(inventory.within(path))):
            table = read_marks(path, problems)
            if table is None:
                inventory.unread.append(path)
            elif not table.names_scans:
                if is_generic(path.name) and len(index.all_named(str(inventory.within(path)))) > 1:
                    raise DatasetError('it needs a column "case" that names the scan of each row')
                sources[index.for_file(inventory.within(path))].marks += [
                    (table, mark) for mark in table.marks
                ]
            elif not table.marks:
                raise DatasetError("it has no rows that can be read")
            else:
                for mark in table.marks:
                    with problems.gathered(f"{path.name}, line {mark.line}"):
                        sources[index.named(mark.scan)].marks.append((table, mark))
    return dict(sources)


def read_labels(
    scan: FoundScan, sources: Sources, entry: Entry, doubts: FrameDoubts, problems: Problems
) -> Labels:
    volume = scan.read()
    described = {value: each.model_dump() for value, each in entry.lesions.items()}
    found: list[tuple[str, Labels]] = []
    for path, name in (sources.masks | sources.segmentations).items():
        with problems.gathered(f"{name} (for {scan.name})"):
            in_mask = path in sources.masks
            found.append(
                (name, read_mask(path, volume, described) if in_mask else read_segmentation(path, volume))
            )
    for table, mark in sources.marks:
        name = f"{table.path.name}, line {mark.line}"
        with problems.gathered(f"{name} (for {scan.name})"):
            doubts.weigh(table, mark, scan, volume)
            found.append((name, mark_labels(mark, table.frames[0], scan, volume)))
    _refuse_doubles(found)
    return sum((labels for _, labels in found), Labels())


def _refuse_doubles(found: Sequence[tuple[str, Labels]]) -> None:
    """A lesion labelled twice, by two readers or in two forms, would be counted twice."""
    lesions = [
        (name, lesion.outline, lesion.outline.mask.sum())
        for name, labels in found
        for lesion in labels.lesions
    ]
    doubles = [
        f"{name} and {other_name} mark the same lesion; keep one"
        for at, (name, outline, size) in enumerate(lesions)
        for other_name, other, other_size in lesions[at + 1 :]
        if name != other_name and 2 * outline.shared_voxels(other) > min(size, other_size)
    ]
    if doubles:
        raise DatasetError(*doubles)
