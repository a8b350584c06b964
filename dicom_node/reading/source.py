"""The DICOM objects that a result is about."""

from dataclasses import dataclass

from pydicom import Dataset


@dataclass(frozen=True, eq=False)
class SourceSlice:
    dataset: Dataset
    """The object as it was sent, flaws and all, without its pixels. Frames of one object share it."""
    frame_number: int | None
    """From 1 in an Enhanced or Legacy Converted object; None in a single-frame one."""
    rescale: tuple[float, float]
    """Slope and intercept."""


@dataclass(frozen=True, eq=False)
class Source:
    dataset: Dataset
    """An object of the series, for its patient, study and series attributes."""
    slices: tuple[SourceSlice, ...] = ()
    """One for each slice of the volume, in the volume's order; empty when no volume could be read."""
