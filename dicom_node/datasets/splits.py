"""Which patient each scan is of, and which split each patient is in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from dicom_node.datasets.collection import Entry
from dicom_node.datasets.names import ScanIndex
from dicom_node.datasets.problems import DatasetError, Problems
from dicom_node.datasets.scans import FoundScan
from dicom_node.datasets.tables import Table, read_table, words
from pipeline.cases import Split

FILE_NAME = "split.csv"

_SPLITS: dict[str, Split | None] = {
    "": None,
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "validate", "valid", "val", "dev", "tune", "tuning"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_PATIENT_COLUMNS = ("patient", "patientid", "subject", "subjectid")


def assign(
    scans: Sequence[FoundScan], entries: Mapping[FoundScan, Entry], path: Path | None, problems: Problems
) -> dict[FoundScan, tuple[str, Split | None]]:
    """Each scan's patient and split. All of a patient's scans follow any one of them that has a split.

    A split file may name scans that are not here, but must name every patient who is: a slip of the pen must
    not move a test patient into training.
    """
    patients = {scan: entries[scan].patient or scan.patient for scan in scans}
    said: dict[FoundScan, set[Split | None]] = {scan: set() for scan in scans}
    if path is None:
        said = {scan: {entries[scan].split} for scan in scans}
    else:
        with problems.gathered(path.name):
            _read(path, ScanIndex(scans), patients, said, problems)
            listed = {patients[scan] for scan in scans if said[scan]}
            if missing := [scan.name for scan in scans if patients[scan] not in listed]:
                raise DatasetError(f"it has no row for {', '.join(missing)}")

    splits: dict[str, dict[Split, str]] = defaultdict(dict)
    for scan in scans:
        splits[patients[scan]] |= {split: scan.name for split in said[scan] if split}
    for found in splits.values():
        if len(found) > 1:
            where = " and ".join(f"{split} ({name})" for split, name in sorted(found.items()))
            problems.add(f"one patient is in {where}; all scans of a patient belong in one split")
    return {scan: (patients[scan], next(iter(splits[patients[scan]]), None)) for scan in scans}


def _read(
    path: Path,
    index: ScanIndex,
    patients: dict[FoundScan, str],
    said: dict[FoundScan, set[Split | None]],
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
            said[scan].add(_SPLITS.get(word))
            if patient != case and row.text(patient):
                patients[scan] = row.text(patient)


def _is_header(table: Table) -> bool:
    others = {table.column(*_SPLIT_COLUMNS), table.column(*_PATIENT_COLUMNS)}
    return table.scan_column() is not None and bool(others - {None, table.scan_column()})
