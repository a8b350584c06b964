"""Threads for work that releases the interpreter's lock: decoding, drawing and compressing."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

COUNT = min(os.cpu_count() or 1, 8)


def each(function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """The function's answer for each item, in order."""
    with ThreadPoolExecutor(COUNT) as pool:
        return list(pool.map(function, items))
