"""scans.csv, lesions.csv and vertebrae.csv, drawn from each scan's findings.json."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from dicom_node.cohort.input_scan import PassedOver
from dicom_node.cohort.scan_task import ScanTask
from dicom_node.results.folder_files import LESIONS_CSV, SCANS_CSV, SHARED_COLUMNS, VERTEBRAE_CSV
from pipeline.evaluation.csv_table import write_table
from pipeline.findings import ChangeKind

Row = dict[str, Any]

_CENTRE = ["x_lps_mm", "y_lps_mm", "z_lps_mm"]
_SCAN_COLUMNS = [
    "status",
    "reason",
    "outcome",
    "pattern",
    "lesions",
    "total_volume_ml",
    "levels_examined",
    "examined_mm",
    "not_examined_mm",
    "not_examined",
    "notes",
    "prior_study_date",
    "not_compared_reason",
    "new",
    "larger",
    "smaller",
    "unchanged",
    "not_compared",
    "resolved",
    "series_number",
    "series_description",
    "study_uid",
    "series_uid",
    "threshold",
    "model_version",
    "software_version",
    "results",
]
_LESION_COLUMNS = [
    "number",
    "level",
    "region",
    "side",
    "site",
    "score",
    "volume_ml",
    "mean_hu",
    "max_hu",
    "long_axis_mm",
    "short_axis_mm",
    "craniocaudal_mm",
    "x_lps_mm",
    "y_lps_mm",
    "z_lps_mm",
    "image_number",
    "frame_number",
    "vertebra_index",
    "diffuse",
    "ivory",
    "possible_bone_island",
    "borders",
    "reaches_back_wall",
    "change",
    "prior_volume_ml",
    "prior_number",
    "not_compared_reason",
    "marked_by_comparison",
    "tracking_uid",
]
_VERTEBRA_COLUMNS = [
    "vertebra_index",
    "level",
    "region",
    "examined",
    "lesions",
    "involved_percent",
    "marrow_hu",
    "volume_ml",
    "x_lps_mm",
    "y_lps_mm",
    "z_lps_mm",
]
_INEXACT_LABEL_MAP = (
    "The slices are tilted or unevenly spaced, so lesions.nii.gz matches them by index, not in millimetres."
)


class Status(StrEnum):
    ANALYSED = "analysed"
    INCOMPLETE = "incomplete"
    """Analysed, though some of its images are missing or damaged."""
    FAILED = "failed"
    SKIPPED = "skipped"
    """Not meant for analysis, such as a scout or a mask."""


@dataclass
class CohortTables:
    scans: list[Row] = field(default_factory=list)
    lesions: list[Row] = field(default_factory=list)
    vertebrae: list[Row] = field(default_factory=list)

    def add_passed_over(self, name: str, passed_over: PassedOver) -> None:
        status = Status.SKIPPED if passed_over.skipped else Status.FAILED
        said = {"status": status, "reason": passed_over.reason, "outcome": "not_analysed"}
        self.scans.append({"scan": name, "source": str(passed_over.path), **said})

    def add_result(self, task: ScanTask, said: Row) -> None:
        """`said` is the content of the scan's findings.json."""
        shared = {"scan": task.name, "source": str(task.scan.path), "patient_id": said["patient_id"]}
        shared["study_date"] = _iso_date(said["study_date"])
        row = {key: said[key] for key in _SCAN_COLUMNS if key in said and key not in ("lesions", "resolved")}
        row |= {"series_description": task.scan.tag("SeriesDescription"), "results": str(task.folder)}
        row["notes"] = " ".join(said["notes"] + [_INEXACT_LABEL_MAP] * (said.get("label_map_exact") is False))
        if said["reason"] is not None:
            status = Status.SKIPPED if said["skipped"] else Status.FAILED
            self.scans.append(
                row | shared | {"status": status, "total_volume_ml": None, "not_examined": None}
            )
            return
        self.scans.append(row | shared | _coverage(said) | _change(said) | {"lesions": len(said["lesions"])})
        self.lesions += [_lesion(each) | shared for each in said["lesions"]]
        counts = Counter(each["vertebra_index"] for each in said["lesions"])
        for index, each in enumerate(said["vertebrae"]):
            examined = each["involved_percent"] is not None or counts[index] > 0
            own = {
                "vertebra_index": index,
                "examined": examined,
                "lesions": counts[index] if examined else None,
            }
            self.vertebrae.append(each | _centre(each) | own | shared)

    def count(self, status: Status) -> int:
        return sum(row["status"] is status for row in self.scans)

    @property
    def analysed(self) -> int:
        return self.count(Status.ANALYSED) + self.count(Status.INCOMPLETE)

    @property
    def compared(self) -> int:
        return sum("prior_study_date" in row for row in self.scans)

    def write(self, folder: Path) -> None:
        """Write the three, and scans.csv last."""
        for name, columns, rows in (
            (VERTEBRAE_CSV, _VERTEBRA_COLUMNS, self.vertebrae),
            (LESIONS_CSV, _LESION_COLUMNS, self.lesions),
            (SCANS_CSV, _SCAN_COLUMNS, self.scans),
        ):
            write_table(folder / name, SHARED_COLUMNS + columns, sorted(rows, key=lambda row: row["scan"]))


def _coverage(said: Row) -> Row:
    return {
        "status": Status.INCOMPLETE if said["missing_images"] else Status.ANALYSED,
        "reason": " ".join(said["missing_images"]),
        "examined_mm": _length_mm(said["examined_z_mm"]),
        "not_examined_mm": _length_mm(part["z_mm"] for part in said["not_examined"]),
        "not_examined": "; ".join(dict.fromkeys(part["reason"] for part in said["not_examined"])),
    }


def _change(said: Row) -> Row:
    if said["prior"] is None:
        return {}
    counts = Counter(each["change"] for each in said["lesions"])
    return {
        "prior_study_date": _iso_date(said["prior"]["study_date"]),
        "resolved": len(said["resolved"]),
        **{kind.value: counts[kind] for kind in ChangeKind},
    }


def _lesion(said: Row) -> Row:
    """What fills a vertebra is found by a rule, so it has no probability. Nor has it a side or a site."""
    whole = dict.fromkeys(("score", "side", "site", "borders")) if said["diffuse"] or said["ivory"] else {}
    return said | _centre(said) | whole


def _centre(said: Row) -> Row:
    return dict(zip(_CENTRE, said["centre_lps_mm"], strict=True))


def _length_mm(spans: Iterable[Sequence[float]]) -> int:
    return round(sum(high - low for low, high in spans))


def _iso_date(date: str | None) -> str | None:
    return date and re.sub(r"(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", date)
