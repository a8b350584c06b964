"""Share one scan's work among cores. The result never depends on how many there are."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this, threads mostly wait for the GIL.
MOST_THREADS = 4


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` done on each item, in order. `torch.set_num_threads` limits this and the network alike."""
    items = list(items)
    threads = min(torch.get_num_threads(), MOST_THREADS, len(items))
    if threads < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
