"""Listing the scans and the label files in a folder."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset

from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans.found_scan import SIMULATED_DESCRIPTION, FoundScan
from dicom_node.datasets.scans.names import (
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    identifying_parts,
    is_generic,
    is_label_name,
)
from dicom_node.planning.choice import choose_series
from dicom_node.reading.errors import NotDicom, ReadError
from dicom_node.reading.folder import FolderSeries, walk_files
from dicom_node.reading.headers.files import DicomFile, open_file
from dicom_node.results.folder_files import is_written_by_analyze
from pipeline.cases import OnProgress
from pipeline.evaluation.report_tables import is_report_table

_UNREAD_SUFFIXES = (".xls", ".ods", ".mrk.json")


@dataclass
class DatasetInventory:
    root: Path
    scans: list[FoundScan] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    segmentations: dict[Path, set[str]] = field(default_factory=dict)
    """Each DICOM SEG, with the UIDs of the series that it references."""
    tables: list[Path] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)
    """Files that may hold labels, in a format that is not supported."""

    def within(self, path: Path) -> Path:
        return path.relative_to(self.root)


def take_inventory(
    path: Path,
    problems: Problems,
    *,
    only_labels: bool = False,
    exclude: Path | None = None,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> DatasetInventory:
    """List a folder or one file. With `only_labels`, every image file counts as a mask."""
    if not path.exists():
        raise DatasetError(f"{path} does not exist")
    inventory = DatasetInventory(path if path.is_dir() else path.parent)
    excluded = exclude and exclude.resolve()

    def skip(item: Path) -> bool:
        # Hidden files, and the lock that Office keeps beside an open spreadsheet.
        if item.name.startswith((".", "~$")):
            return True
        # Unreviewed findings must never pass for labels.
        if is_written_by_analyze(item) or is_report_table(item):
            return True
        if not item.exists():
            problems.add(f"{item.relative_to(path)} is a link to a file that does not exist")
        return excluded is not None and item.resolve() == excluded

    others = []
    for file in walk_files(path, skip=skip):
        name, parts = file.name.lower(), inventory.within(file).parts
        if name.endswith(IMAGE_SUFFIXES):
            if only_labels or is_label_name(name) or any(is_generic(p) and is_label_name(p) for p in parts):
                inventory.masks.append(file)
            else:
                parts = identifying_parts(inventory.within(file))
                name = "/".join(parts) or inventory.root.name
                patient = (parts[0].split("_ses-")[0] if parts else name).casefold()
                inventory.scans.append(FoundScan(name, parts, patient, (file,)))
        elif name.endswith(TABLE_SUFFIXES) or (file == path and name.endswith(".txt")):
            inventory.tables.append(file)
        elif name.endswith(_UNREAD_SUFFIXES):
            inventory.unread.append(file)
        else:
            others.append(file)

    # One case's folder at a time, so that only its headers are in memory.
    by_case = defaultdict(list)
    for file in others:
        by_case[identifying_parts(inventory.within(file).parent)[:1]].append(file)
    for done, files in enumerate(by_case.values()):
        on_progress("Finding scans", done, len(by_case))
        _add_dicom(files, inventory, problems)
    on_progress("Finding scans", len(by_case), len(by_case))
    for name, count in Counter(scan.name for scan in inventory.scans).items():
        if count > 1:
            problems.add(
                f'{count} scans are called {name}; rename one, or put "_mask" in its name if it is a mask'
            )
    return inventory


def _add_dicom(paths: list[Path], inventory: DatasetInventory, problems: Problems) -> None:
    studies: dict[str, dict[str, list[DicomFile]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        try:
            file = open_file(path)
        except OSError as error:
            problems.add(f"{inventory.within(path)}: {path.name} cannot be opened: {error.strerror}")
            continue
        except ReadError as error:
            if not isinstance(error, NotDicom) or path.suffix.lower() == ".dcm":
                problems.add(f"{inventory.within(path)}: {error}")
            continue
        if file.header.modality == "SEG" and not _is_unreviewed_result(file.dataset()):
            referenced = file.dataset().get("ReferencedSeriesSequence", [])
            inventory.segmentations[path] = {str(item.get("SeriesInstanceUID")) for item in referenced}
        elif file.header.modality in ("SEG", "RTSTRUCT"):
            inventory.unread.append(path)
        else:
            studies[file.header.study_uid][file.header.series_uid].append(file.without_dataset())

    scans = []
    for study in studies.values():
        series = [FolderSeries(tuple(files)) for files in study.values()]
        choice = choose_series([each.assessment for each in series])
        if reason := choice.reason_not_analysed:
            problems.add(f"{inventory.within(series[0].files[0].path.parent)}: {reason}")
        for each in series:
            if each.assessment.stack is not None:
                scans.append((each, each.assessment.series_uid in choice.chosen))
    inventory.scans += _named([_found(each, chosen, inventory) for each, chosen in scans], inventory)


def _is_unreviewed_result(header: Dataset) -> bool:
    """Whether a SEG is spinecad's own automatic result, which must never be used as a label."""
    kinds = {item.get("SegmentAlgorithmType") for item in header.get("SegmentSequence", [])}
    return is_made_by_spinecad(header) and kinds == {"AUTOMATIC"}


def is_made_by_spinecad(header: Dataset) -> bool:
    return "spinecad" in f"{header.get('Manufacturer')} {header.get('ManufacturerModelName')}".lower()


def _found(series: FolderSeries, chosen: bool, inventory: DatasetInventory) -> FoundScan:
    """The series as a scan, with its series number as a provisional name."""
    header, stack = series.assessment.header, series.assessment.stack
    assert stack is not None
    files = tuple(file.path for file in series.files)
    parts = identifying_parts(inventory.within(Path(os.path.commonpath([file.parent for file in files]))))
    return FoundScan(
        name=f"series {header.tags.get('SeriesNumber', header.series_uid)}",
        parts=parts,
        patient=header.identity.patient_id or (parts[0] if parts else inventory.root.name),
        files=files,
        series_uid=header.series_uid,
        study_uid=header.study_uid,
        chosen=chosen,
        image_numbers=tuple(image.header.instance_number for image in stack.slices),
        simulated=header.tags.get("SeriesDescription") == SIMULATED_DESCRIPTION,
    )


def _named(scans: list[FoundScan], inventory: DatasetInventory) -> list[FoundScan]:
    """Name each scan by the shortest unique start of its path, adding its series number or UID if needed."""

    def names(scan: FoundScan) -> list[str]:
        paths = ["/".join(scan.parts[: end + 1]) for end in range(len(scan.parts))] or [inventory.root.name]
        return [*paths, f"{paths[-1]}/{scan.name}", f"{paths[-1]}/{scan.series_uid}"]

    among_all = Counter(name for scan in scans for name in names(scan))
    among_chosen = Counter(name for scan in scans if scan.chosen for name in names(scan))
    return [
        replace(scan, name=min(names(scan), key=(among_chosen if scan.chosen else among_all).__getitem__))
        for scan in scans
    ]
