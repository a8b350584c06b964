"""Threads for one scan's work. They speed up code that releases the GIL, and never change the result."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.cores import cores

Item = TypeVar("Item")
Output = TypeVar("Output")

# Beyond this, threads mostly wait for the GIL.
MOST_THREADS = 8
# So many sections of a grid, with what is worked out from them, fit the processor's cache.
SLAB_SECTIONS = 8

# A second pool of threads inside OpenCV would only compete with these.
cv2.setNumThreads(1)

_threads = min(cores(), MOST_THREADS)


def thread_count() -> int:
    return _threads


def set_thread_count(count: int) -> None:
    """Limit the threads that this process uses, as when several workers share a machine."""
    global _threads
    _threads = min(count, MOST_THREADS)


def in_threads(work: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """The results of `work` on each item, in the items' order."""
    if _threads == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(_threads) as pool:
        return list(pool.map(work, items))


def in_slabs(work: Callable[[slice], NDArray], sections: int) -> NDArray:
    """(..., sections, rows, columns): images that `work` makes a few sections at a time, in threads."""
    first = work(slice(0, SLAB_SECTIONS))
    images = np.empty((*first.shape[:-3], sections, *first.shape[-2:]), dtype=first.dtype)

    def fill(start: int) -> None:
        slab = slice(start, start + SLAB_SECTIONS)
        images[..., slab, :, :] = work(slab) if start else first

    in_threads(fill, range(0, sections, SLAB_SECTIONS))
    return images
