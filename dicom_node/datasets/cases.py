"""Finding and checking the cases in a folder of scans and labels."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Protocol

from dicom_node.datasets import splits
from dicom_node.datasets.labels.annotation_table import has_coordinates
from dicom_node.datasets.labels.annotations import CoordinateSystemCheck, ellipsoid
from dicom_node.datasets.labels.outlines import ScanLabels
from dicom_node.datasets.labels.sources import LabelSources, find_sources, read_labels
from dicom_node.datasets.labels.vocabulary import KINDS_STEM, Vocabulary, read_vocabulary
from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans.found_scan import FoundScan
from dicom_node.datasets.scans.inventory import DatasetInventory, take_inventory
from dicom_node.datasets.scans.metadata import ScanMetadata, find_metadata
from dicom_node.datasets.scans.names import is_generic, is_label_name
from pipeline.cases import Case, LabelledScan, OnProgress

Unlabelled = Literal["lesion-free", "leave-out"]


class ReadableScan(Protocol):
    @property
    def name(self) -> str: ...
    def read(self) -> LabelledScan:
        """The scan, with no labels yet."""


@dataclass(frozen=True)
class CaseLoader:
    """The `Case.load` of a stored scan, whose labels have already been read and checked."""

    scan: ReadableScan
    labels: ScanLabels
    metadata: ScanMetadata

    def __call__(self) -> LabelledScan:
        problems = Problems()
        with problems.collect(self.scan.name):
            scan = self.scan.read()
            foci = tuple(
                ellipsoid((each.x, each.y, each.z), each.diameter_mm, scan.volume)
                for each in self.metadata.foci
            )
        problems.raise_if_any()
        return replace(scan, lesions=self.labels.lesions, ignored=self.labels.ignored + foci)


def find_cases(
    folder: Path | str,
    labels: Path | str | None = None,
    split: Path | str | None = None,
    *,
    unlabelled: Unlabelled | None = None,
    on_progress: OnProgress = lambda phase, done, total: None,
) -> list[Case]:
    """The cases in a folder, sorted by name. Raises `DatasetError`, which lists every problem.

    Labels are looked for in `labels`, a file or a folder, or else among the scans. A set with no labels at
    all is taken to have no lesions. In a set that has some, a scan with none is an error unless `unlabelled`
    says how to treat it. `split` defaults to a `split.csv` or `split.xlsx` in the folder.
    """
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 - `resolve` would rename a linked scan.
    label_path = None if labels is None else Path(os.path.abspath(labels))  # noqa: PTH100
    split = split or _table_named(splits.FILE_STEM, folder)

    problems = Problems()
    inventory = take_inventory(folder, problems, exclude=label_path, on_progress=on_progress)
    if not inventory.scans:
        problems.add(f"{folder} holds no axial CT, as DICOM, NIfTI or NRRD")
        problems.raise_if_any()
    label_files = (
        inventory if label_path in (None, folder) else take_inventory(label_path, problems, only_labels=True)
    )
    kinds = _table_named(KINDS_STEM, label_files.root) or _table_named(KINDS_STEM, inventory.root)
    vocabulary = read_vocabulary(kinds, problems) if kinds else Vocabulary()
    no_labels = {Path(path).resolve() for path in (split, kinds) if path and not has_coordinates(Path(path))}
    label_files.tables = [path for path in label_files.tables if path.resolve() not in no_labels]
    earlier_problems = len(problems)
    sources = find_sources(label_files, inventory.scans, vocabulary, problems)
    if label_files.tables and len(problems) > earlier_problems:
        # A scan may lack labels only because its rows were unreadable, so do not report that as well.
        unlabelled = "lesion-free"
    readable_tables = set(label_files.tables) - set(label_files.unread)
    labelled = bool(sources or label_files.masks or label_files.segmentations or readable_tables)
    if not labelled and (label_path or not unlabelled):
        _report_unread_labels(label_files, label_path, problems)
    scans = _select(
        inventory.scans, sources.keys(), unlabelled if labelled or unlabelled else "lesion-free", problems
    )

    metadata = find_metadata(scans, inventory.root)
    for scan in scans:
        if scan.simulated and not (metadata[scan].patient and scan in sources):
            problems.add(f"{scan.name} has simulated lesions; keep its mask and its scans.json beside it")
    if split is None:
        splits.refuse_unread({*inventory.tables, *inventory.unread} - readable_tables, problems)
        splits.refuse_among_labels(readable_tables, problems)
    assigned = splits.assign(scans, metadata, None if split is None else Path(split), problems)

    coordinate_check, cases = CoordinateSystemCheck(), []
    for done, scan in enumerate(scans):
        on_progress("Checking labels", done, len(scans))
        found = ScanLabels()
        # A DICOM series' headers show that it is CT; an image file must be read to check that.
        if scan in sources or not scan.series_uid:
            with problems.collect(scan.name):
                own = sources.get(scan, LabelSources())
                found = read_labels(scan, own, metadata[scan], vocabulary, coordinate_check, problems)
        patient, patient_split = assigned[scan]
        loader = CaseLoader(scan, found, metadata[scan])
        cases.append(Case(scan.name, patient, loader, patient_split, metadata[scan].credit))
    on_progress("Checking labels", len(scans), len(scans))
    for problem in coordinate_check.problems():
        problems.add(problem)
    problems.raise_if_any()
    return cases


def _table_named(stem: str, folder: Path) -> Path | None:
    names = (f"{stem}.csv", f"{stem}.xlsx")
    found = sorted(path for path in folder.glob("*") if path.name.lower() in names and path.is_file())
    if len(found) > 1:
        raise DatasetError(f"{folder} has both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def _select(
    scans: list[FoundScan], labelled: Collection[FoundScan], unlabelled: Unlabelled | None, problems: Problems
) -> list[FoundScan]:
    """The scans to use: a study's labelled series, or if it has none, those the node would choose."""
    studies = {scan.study_uid for scan in labelled} - {""}
    missing = [s for s in scans if s.chosen and s not in labelled and s.study_uid not in studies]
    if missing and unlabelled is None:
        problems.add(
            f"no label was found for {', '.join(scan.name for scan in missing)}. Give a scan with no lesion "
            "an empty mask or a row with no coordinates, or set --unlabelled to lesion-free or leave-out"
        )
    kept = [*labelled, *([] if unlabelled == "leave-out" else missing)]
    if not kept:
        problems.add("no scan has a label, so all are left out")
    return sorted(kept, key=lambda scan: scan.name)


def _report_unread_labels(inventory: DatasetInventory, asked_for: Path | None, problems: Problems) -> None:
    """For a set in which no labels were found, report any sign that the user meant it to have some."""
    forms = "Labels are NIfTI or NRRD masks, DICOM SEG, or a CSV or xlsx with columns such as case, x, y, z"
    root = inventory.root
    beside = sorted(root.parent.iterdir()) if is_generic(root.name) else []
    suspects = inventory.unread + [p for p in beside if is_generic(p.name) and is_label_name(p.name)]
    if asked_for:
        problems.add(f"{asked_for} holds no labels. {forms}")
    elif suspects:
        problems.add(
            f"no labels were found, but {', '.join(path.name for path in suspects[:3])} may hold some. "
            f"{forms}; point to them with --labels. If the scans have no lesions, say "
            "--unlabelled lesion-free"
        )
