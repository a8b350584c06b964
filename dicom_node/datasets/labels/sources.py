"""Matching each label file and table row to its scan, and reading all of a scan's labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dicom_node.datasets.labels.annotation_table import Annotation, AnnotationTable, read_annotations
from dicom_node.datasets.labels.annotations import CoordinateSystemCheck, annotation_labels
from dicom_node.datasets.labels.masks import is_ignore_mask, read_mask
from dicom_node.datasets.labels.outlines import ScanLabels
from dicom_node.datasets.labels.segmentations import read_segmentation
from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary
from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans.found_scan import FoundScan
from dicom_node.datasets.scans.inventory import DatasetInventory
from dicom_node.datasets.scans.metadata import ScanMetadata
from dicom_node.datasets.scans.names import ScanIndex, is_generic, other_words


@dataclass
class LabelSources:
    """The files and table rows that label one scan. Each path maps to its name in error messages."""

    masks: dict[Path, str] = field(default_factory=dict)
    segmentations: dict[Path, str] = field(default_factory=dict)
    annotations: list[tuple[AnnotationTable, Annotation]] = field(default_factory=list)


def find_sources(
    inventory: DatasetInventory, scans: Sequence[FoundScan], vocabulary: Vocabulary, problems: Problems
) -> dict[FoundScan, LabelSources]:
    """The label sources of each scan that has any. Adds tables with no coordinates to `inventory.unread`."""
    index = ScanIndex(scans)
    by_uid = {scan.series_uid: scan for scan in scans if scan.series_uid}
    sources: dict[FoundScan, LabelSources] = defaultdict(LabelSources)
    for path in inventory.masks:
        name = inventory.within(path)
        with problems.collect(str(name)):
            scan = index.for_file(name)
            sources[scan].masks[path] = str(name)
            _refuse_other_kind(name, scan, vocabulary)
    for path, uids in inventory.segmentations.items():
        name = inventory.within(path)
        with problems.collect(str(name)):
            drawn_on = next((by_uid[uid] for uid in sorted(uids) if uid in by_uid), None)
            if drawn_on is None and uids and by_uid:
                raise DatasetError(f"it was drawn on series {min(uids)}, which is not among the scans")
            sources[drawn_on or index.for_file(name)].segmentations[path] = str(name)
    for path in inventory.tables:
        with problems.collect(str(inventory.within(path))):
            table = read_annotations(path, vocabulary, problems)
            if table is None:
                inventory.unread.append(path)
            elif not table.names_scans:
                if is_generic(path.name) and len(index.all_named(str(inventory.within(path)))) > 1:
                    raise DatasetError('it needs a column "case" that names the scan of each row')
                scan = index.for_file(inventory.within(path))
                sources[scan].annotations += [(table, each) for each in table.annotations]
            elif not table.annotations:
                raise DatasetError("it has no rows that can be read")
            else:
                for annotation in table.annotations:
                    with problems.collect(f"{path.name}, line {annotation.line}"):
                        sources[index.named(annotation.scan)].annotations.append((table, annotation))
    return dict(sources)


def _refuse_other_kind(mask: Path, scan: FoundScan, vocabulary: Vocabulary) -> None:
    """A mask such as `anna_island_mask.nii.gz` or `ignore/anna.nii.gz` would be read as lesions."""
    if is_ignore_mask(mask):
        return
    if any(is_generic(folder.name) and is_ignore_mask(folder) for folder in mask.parents):
        raise DatasetError('its folder says "ignore", but a mask holds lesions unless its own name says so')
    said = other_words(mask.name, scan)
    if vocabulary.kind(said) in (Kind.IGNORE, Kind.ANATOMY):
        raise DatasetError(
            f'its name says "{said}", but a mask holds lesions; put "ignore" in its name, or remove it'
        )


def read_labels(
    scan: FoundScan,
    sources: LabelSources,
    metadata: ScanMetadata,
    vocabulary: Vocabulary,
    coordinate_check: CoordinateSystemCheck,
    problems: Problems,
) -> ScanLabels:
    volume = scan.read().volume
    described = {value: each.model_dump() for value, each in metadata.lesions.items()}
    found: list[tuple[str, ScanLabels]] = []
    for path, name in (sources.masks | sources.segmentations).items():
        with problems.collect(f"{name} (for {scan.name})"):
            if path in sources.masks:
                found.append((name, read_mask(path, volume, described, vocabulary)))
            else:
                found.append((name, read_segmentation(path, volume, vocabulary)))
    for table, annotation in sources.annotations:
        name = f"{table.path.name}, line {annotation.line}"
        with problems.collect(f"{name} (for {scan.name})"):
            coordinate_check.add(table, annotation, scan, volume)
            found.append((name, annotation_labels(annotation, table.systems[0], scan, volume)))
    _refuse_duplicates(found)
    return sum((labels for _, labels in found), ScanLabels())


def _refuse_duplicates(found: Sequence[tuple[str, ScanLabels]]) -> None:
    """Raise `DatasetError` if two sources label the same lesion, which would then be counted twice."""
    lesions = [
        (name, lesion.outline, lesion.outline.mask.sum())
        for name, labels in found
        for lesion in labels.lesions
    ]
    duplicates = [
        f"{name} and {other_name} mark the same lesion; keep one"
        for at, (name, outline, size) in enumerate(lesions)
        for other_name, other, other_size in lesions[at + 1 :]
        if name != other_name and 2 * outline.shared_voxels(other) > min(size, other_size)
    ]
    if duplicates:
        raise DatasetError(*duplicates)
