"""Choosing one slice for each position when a series covers the same range more than once.

A pass is one acquisition or reconstruction. The longest is taken; passes that continue it (step-and-shoot, an
abdomen after a chest) are joined to it, and passes that mostly repeat it (another phase) are left out.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dicom_node.reading.series.eligibility import is_derived
from dicom_node.reading.series.spectral import energy_distance
from dicom_node.reading.series.stack import Slice, Stack, heights_mm
from pipeline.imaging.geometry import GAP_RATIO, Floats

SAME_POSITION_MM = 0.09
# Shuffled instance numbers give sweeps of two or three images; real phases are far longer.
_SHORTEST_MEAN_SWEEP = 8

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class PassSelection:
    stack: Stack
    left_out: tuple[Slice, ...]
    guessed: bool
    """True if slices at the same position differed only in their UIDs, so phases may be mixed."""


def select_pass(slices: Sequence[Slice]) -> PassSelection:
    """Choose one slice for each position, from one group of `group_by_layout`."""
    reference = slices[0]
    heights = heights_mm(slices, reference)
    order = sorted(range(len(slices)), key=lambda index: (heights[index], _by_time(slices[index])))
    slices, heights = [slices[index] for index in order], heights[order]
    by_acquisition: dict[Hashable, list[int]] = {}
    for index, slice_ in enumerate(slices):
        by_acquisition.setdefault(_acquisition_key(slice_), []).append(index)
    passes, guessed = [], False
    for alike in by_acquisition.values():
        found, ambiguous = _split_into_passes(np.array(alike), slices, heights)
        passes += found
        guessed |= ambiguous
    passes.sort(key=lambda members: _preference(members, slices, heights))

    taken, covered = np.zeros((2, len(slices)), dtype=bool)
    for members in passes:
        if covered[members].mean() <= 0.5:
            taken[members[~covered[members]]] = True
            for low, high in _covered_spans(heights[members], slices[members[0]].frame.thickness_mm):
                covered[np.searchsorted(heights, low) : np.searchsorted(heights, high, "right")] = True
    return PassSelection(
        Stack(tuple(slices[index] for index in np.flatnonzero(taken)), reference),
        tuple(slices[index] for index in np.flatnonzero(~taken)),
        guessed,
    )


def _acquisition_key(slice_: Slice) -> Hashable:
    frame = slice_.frame
    thickness = frame.thickness_mm and round(frame.thickness_mm, 1)
    return frame.acquisition_number, frame.phase, frame.energy_kev, frame.kernel, frame.image_type, thickness


def _by_uid(slice_: Slice) -> tuple[int, str, int]:
    # Scanners count up in a UID's last part, so the shorter is the earlier.
    return len(slice_.header.sop_instance_uid), slice_.header.sop_instance_uid, slice_.frame_index


def _by_number(slice_: Slice) -> tuple[Any, ...]:
    return slice_.header.instance_number or 0, _by_uid(slice_)


def _by_time(slice_: Slice) -> tuple[Any, ...]:
    return slice_.frame.acquisition_time, *_by_number(slice_)


def _preference(members: Indices, slices: Sequence[Slice], heights: Floats) -> tuple[Any, ...]:
    """The sort key of a pass: longest, usual energy, lossless, original, thinnest, then earliest."""
    first = min((slices[index] for index in members), key=_by_time)
    thickness = first.frame.thickness_mm
    length = sum(high - low for low, high in _covered_spans(heights[members], thickness))
    quality = (energy_distance(first.frame), first.header.lossy, is_derived(first.frame), thickness or np.inf)
    acquisition_order = (first.frame.acquisition_number or 0, first.frame.acquisition_time, first.frame.phase)
    return -round(length), quality, acquisition_order, _by_number(first)


def _covered_spans(heights: Floats, thickness_mm: float | None) -> list[tuple[float, float]]:
    """The ranges of height that a pass covers, in which slices of other passes are left out."""
    steps = np.diff(heights)
    if not len(steps):
        return [(heights[0] - SAME_POSITION_MM, heights[0] + SAME_POSITION_MM)]
    step_mm = min(float(np.median(steps)), thickness_mm or np.inf)
    margin = max(step_mm / 2 - SAME_POSITION_MM, SAME_POSITION_MM)
    parts = np.split(heights, np.flatnonzero(steps > GAP_RATIO * step_mm) + 1)
    return [(part[0] - margin, part[-1] + margin) for part in parts]


def _split_into_passes(
    members: Indices, slices: Sequence[Slice], heights: Floats
) -> tuple[list[Indices], bool]:
    """Split slices with one acquisition key into passes, sorted by height; and say if that was a guess."""
    steps = np.diff(heights[members])
    repeats = steps < SAME_POSITION_MM
    # Two passes at slightly different positions show as alternating long and short steps.
    changes = np.count_nonzero(abs(np.diff(steps)) > 0.25 * np.median(steps)) if len(steps) > 1 else 0
    irregular = repeats.any() or changes > min(len(steps) / 4, _SHORTEST_MEAN_SWEEP)
    thickness_mm = slices[members[0]].frame.thickness_mm
    for key in (_by_number, _by_time):
        sweeps = _sweeps(members, slices, heights, key)
        if len(members) >= _SHORTEST_MEAN_SWEEP * len(sweeps) and (
            irregular or _are_interleaved(sweeps, heights, thickness_mm)
        ):
            return sweeps, False
    if not irregular:
        return [members], False
    # Neither numbers nor times separate them, so the nth slice at each position goes to the nth pass.
    turns = np.zeros(len(members), dtype=int)
    ties = 0
    for at_position in np.split(np.arange(len(members)), np.flatnonzero(~repeats) + 1):
        keys = sorted((_by_time(slices[members[index]]), index) for index in at_position)
        turns[[index for _, index in keys]] = np.arange(len(at_position))
        ties += len(keys) > 1 and keys[0][0][:2] == keys[1][0][:2]
    return [members[turns == turn] for turn in range(turns.max() + 1)], ties > 1


def _are_interleaved(sweeps: list[Indices], heights: Floats, thickness_mm: float | None) -> bool:
    """Whether the sweeps' slices alternate in height, although each sweep alone has contiguous slices.

    Spacing cannot tell: two passes half a step apart look like one stack of overlapping slices.
    """
    if not thickness_mm or len(sweeps) < 2 or min(map(len, sweeps)) < 2:
        return False
    sweep_of_slice = np.repeat(np.arange(len(sweeps)), list(map(len, sweeps)))[
        np.argsort(np.concatenate(sweeps))
    ]
    steps = np.array([np.median(np.diff(heights[sweep])) for sweep in sweeps]) / thickness_mm
    turns = np.count_nonzero(np.diff(sweep_of_slice))
    return bool(turns >= _SHORTEST_MEAN_SWEEP * (len(sweeps) - 1) and np.all((steps > 0.69) & (steps < 1.05)))


def _sweeps(
    members: Indices, slices: Sequence[Slice], heights: Floats, key: Callable[[Slice], tuple[Any, ...]]
) -> list[Indices]:
    """Sort the slices by `key` and split them into sweeps: runs in which the table moves one way."""
    ordered = sorted(members, key=lambda index: key(slices[index]))
    sweeps = [[ordered[0]]]
    for index in ordered[1:]:
        sweep = sweeps[-1]
        step = heights[index] - heights[sweep[-1]]
        if abs(step) < SAME_POSITION_MM or step * (heights[sweep[-1]] - heights[sweep[0]]) < 0:
            sweeps.append([index])
        else:
            sweep.append(index)
    return [np.sort(sweep) for sweep in sweeps]
