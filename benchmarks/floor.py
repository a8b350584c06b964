"""The floor that analysis is held against: SimpleITK reading the same files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import SimpleITK as sitk

NAME = "SimpleITK reading"
ROUNDS = 3


def reader_of(folder: Path) -> Callable[[], sitk.Image]:
    """Warm, and strict: the series is listed and sorted here, so that only reading it is timed."""
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    read = partial(sitk.ReadImage, sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    read()
    return read
