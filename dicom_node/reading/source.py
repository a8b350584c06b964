"""The DICOM instances that a volume was read from, which its result refers to."""

from dataclasses import dataclass

from pydicom import Dataset

from dicom_node.reading.headers.header import Header


@dataclass(frozen=True, eq=False)
class SourceSlice:
    header: Header
    """Frames of one instance share it."""
    frame_number: int | None
    """Counted from 1 in an Enhanced or Legacy Converted instance; None in a single-frame one."""
    rescale: tuple[float, float]
    """Slope and intercept."""


@dataclass(frozen=True, eq=False)
class Source:
    dataset: Dataset
    """One instance as received, unvalidated and without pixels. It supplies patient, study and series."""
    slices: tuple[SourceSlice, ...] = ()
    """One for each slice of the volume, in the volume's order; empty when no volume could be read."""
    others: tuple[Header, ...] = ()
    """Where there is no volume: the other instances of the series, so that its result can list them all."""
