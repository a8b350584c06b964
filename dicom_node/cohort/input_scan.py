"""One input of a cohort, before any pixel is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dicom_node.reading.headers.header import Header
from dicom_node.reading.series.notes import list_reasons

MASK = "a mask or label map, not a CT"
NO_SCAN = "no DICOM series or CT image file was found"


@dataclass(frozen=True, eq=False)
class InputScan:
    """A DICOM series or an image file."""

    path: Path
    """The image file; or the folder that holds the series, or its only file if the user named that."""
    files: tuple[Path, ...]
    """All that the findings are made from."""
    header: Header | None = None
    """That of the series' first file. None for an image file."""
    named_as_mask: bool = False
    """Whether an image file's path has a word such as "mask". Only its values tell whether it is one."""

    @property
    def patient_id(self) -> str:
        return self.header.identity.patient_id if self.header else ""

    def tag(self, keyword: str) -> str:
        return self.header.tags.get(keyword, "") if self.header else ""


@dataclass(frozen=True)
class PassedOver:
    """An input that is no scan, and gets a row in the table but no folder."""

    path: Path
    reason: str
    skipped: bool = True
    """False if it may be a scan that is damaged or out of reach."""


def why_no_scan(reasons: Sequence[str]) -> str:
    """The reason of a run that found nothing but what it passed over, for these reasons."""
    return ": ".join(filter(None, [NO_SCAN, list_reasons(reasons)]))
