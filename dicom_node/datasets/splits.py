"""Assigning each scan to a patient, and each patient to a split."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans.found_scan import FoundScan
from dicom_node.datasets.scans.metadata import ScanMetadata
from dicom_node.datasets.scans.names import ScanIndex
from dicom_node.datasets.tables import Table, read_table, words
from pipeline.cases import Split

FILE_STEM = "split"

_SPLITS: dict[str, Split | None] = {
    "": None,
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "tune", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_PATIENT_COLUMNS = ("patient", "patientid", "subject", "subjectid")


def assign(
    scans: Sequence[FoundScan],
    metadata: Mapping[FoundScan, ScanMetadata],
    path: Path | None,
    problems: Problems,
) -> dict[FoundScan, tuple[str, Split | None]]:
    """Each scan's patient and split. A split given for one scan applies to all scans of its patient.

    A split file may name scans that are absent, but must list every patient who is present, so that a typing
    error cannot move a test patient into training.
    """
    patients = {scan: metadata[scan].patient or scan.patient for scan in scans}
    given: dict[FoundScan, set[Split | None]] = {scan: set() for scan in scans}
    if path is None:
        given = {scan: {metadata[scan].split} for scan in scans}
    else:
        with problems.collect(path.name):
            _read(path, ScanIndex(scans), patients, given, problems)
            listed = {patients[scan] for scan in scans if given[scan]}
            if missing := [scan.name for scan in scans if patients[scan] not in listed]:
                raise DatasetError(f"it has no row for {', '.join(missing)}")

    splits: dict[str, dict[Split, str]] = defaultdict(dict)
    for scan in scans:
        splits[patients[scan]] |= {split: scan.name for split in given[scan] if split}
    for found in splits.values():
        if len(found) > 1:
            where = " and ".join(f"{split} ({name})" for split, name in sorted(found.items()))
            problems.add(f"one patient is in {where}; all scans of a patient belong in one split")
    return {scan: (patients[scan], next(iter(splits[patients[scan]]), None)) for scan in scans}


def refuse_unread(files: Iterable[Path], problems: Problems) -> None:
    """For a set with no split. If a `splits.csv` were passed over, its test patients would be trained on."""
    for path in sorted(files):
        if {FILE_STEM, f"{FILE_STEM}s"} & set(words(path.stem)):
            problems.add(
                f"{path.name} is named like a split, but is not read as one; save it as {FILE_STEM}.csv "
                "at the top of the cases' folder, give it with --split, or move it away"
            )


def refuse_among_labels(tables: Iterable[Path], problems: Problems) -> None:
    """For a set with no split, whose label tables may have a column that was meant as one."""
    for path in sorted(tables):
        with suppress(DatasetError):  # Reading its labels has reported that.
            table = read_table(path, lambda table: table.column(*_SPLIT_COLUMNS) is not None)
            column = table.column(*_SPLIT_COLUMNS) if table else None
            if table and any(_SPLITS.get("".join(words(row.text(column)))) for row in table.rows):
                problems.add(f"{path.name} has a split among its labels; give it with --split to use that")


def _read(
    path: Path,
    index: ScanIndex,
    patients: dict[FoundScan, str],
    given: dict[FoundScan, set[Split | None]],
    problems: Problems,
) -> None:
    table = read_table(path, _is_header)
    if table is None:
        raise DatasetError('it needs a column "case", and a column "split" or "patient"')
    case, split, patient = table.scan_column(), table.column(*_SPLIT_COLUMNS), table.column(*_PATIENT_COLUMNS)
    for row in table.rows:
        scans = index.all_named(row.text(case)) if words(row.text(case)) else []
        word = "".join(words(row.text(split)))
        if scans and word not in _SPLITS:
            problems.add(
                f'{path.name}, line {row.line}: "{row.text(split)}" is not train, validation or test'
            )
        for scan in scans:
            given[scan].add(_SPLITS.get(word))
            if patient != case and row.text(patient):
                patients[scan] = row.text(patient)


def _is_header(table: Table) -> bool:
    others = {table.column(*_SPLIT_COLUMNS), table.column(*_PATIENT_COLUMNS)}
    return table.scan_column() is not None and bool(others - {None, table.scan_column()})
