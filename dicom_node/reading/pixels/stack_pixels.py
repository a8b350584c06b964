"""Decoding a stack's slices into one array, on several threads."""

import struct
import threading
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from dicom_node.reading.headers.files import DicomFile
from dicom_node.reading.pixels.decoding import decode, encoded_frames
from dicom_node.reading.pixels.hounsfield import Hounsfield, write_hu
from dicom_node.reading.series.stack import Stack
from pipeline.imaging.threads import in_threads, thread_count


def read_pixels(stack: Stack, files: Mapping[int, DicomFile]) -> tuple[Hounsfield, list[int]]:
    """The stack in HU, and the indices of slices that failed to decode and are left uninitialised."""
    hu = np.empty(stack.shape, dtype=np.int16)
    missing = set(range(len(hu)))
    frames = _frames(stack, files)
    lock = threading.Lock()

    def work(_: int) -> None:
        while True:
            with lock:
                index, data = next(frames, (None, b""))
            if index is None:
                return
            slice_ = stack.slices[index]
            try:
                words = decode(data, files[slice_.instance])
            except MemoryError:
                raise
            except Exception:  # Each codec has errors of its own.
                continue
            write_hu(words, slice_.pixels, slice_.frame, hu[index])
            missing.discard(index)

    in_threads(work, range(thread_count()))
    return hu, sorted(missing)


def _frames(stack: Stack, files: Mapping[int, DicomFile]) -> Iterator[tuple[int, bytes]]:
    """Yield each slice's index and encoded frame, omitting frames that cannot be read from the file."""
    wanted: dict[int, dict[int, int]] = {}
    for index, slice_ in enumerate(stack.slices):
        wanted.setdefault(slice_.instance, {})[slice_.frame_index] = index
    for instance, slices in wanted.items():
        try:
            for frame_index, data in enumerate(encoded_frames(files[instance])):
                if frame_index in slices:
                    yield slices[frame_index], data
        except (ValueError, EOFError, struct.error, zlib.error):
            continue
