"""The notes on a scan's input that every result must state."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dicom_node.reading.series.phases import PassSelection
from dicom_node.reading.series.spectral import is_monoenergetic, is_virtual_non_contrast
from dicom_node.reading.series.stack import Stack

THICKEST_MM = 5.0
_MOST_REASONS = 5


def count_images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"


def list_reasons(reasons: Sequence[str]) -> str:
    """Join the most common reasons into one phrase, without repeats."""
    distinct = [reason for reason, _ in Counter(reasons).most_common()]
    more = [f"and {len(distinct) - _MOST_REASONS:,} more"] if len(distinct) > _MOST_REASONS else []
    return "; ".join(distinct[:_MOST_REASONS] + more)


def left_out_notes(reasons: Sequence[str]) -> list[str]:
    """A note on the images left out, if any. `reasons` has one entry for each image."""
    return [f"Left out {count_images(len(reasons))}: {list_reasons(reasons)}."] if reasons else []


def shortfall_notes(received: int, expected: int) -> list[str]:
    """A note if fewer instances came than the sender counted. Those missing at an end leave no gap."""
    if received >= expected:
        return []
    return [
        f"INCOMPLETE SERIES: only {received:,} of its {expected:,} images came. The rest were not examined."
    ]


def phase_notes(selection: PassSelection) -> list[str]:
    taken, others = selection.stack.slices, selection.left_out
    if not others:
        return []
    if len(others) <= max(1, len(taken) // 10):
        return left_out_notes(["repeated position"] * len(others))
    names = []
    acquisitions = {slice_.frame.acquisition_number for slice_ in taken}
    if len(acquisitions) == 1 and None not in acquisitions:
        names.append(f"acquisition {acquisitions.pop()}")
    if {slice_.frame.kernel for slice_ in others} - {taken[0].frame.kernel}:
        names.append(f"kernel {taken[0].frame.kernel or 'not given'}")
    if {slice_.frame.thickness_mm for slice_ in others} - {taken[0].frame.thickness_mm}:
        names.append(f"{selection.stack.geometry.thickness_mm:g} mm slices")
    if len(taken) > 1 and len({slice_.instance for slice_ in taken}) == 1:
        frames = [slice_.frame_index + 1 for slice_ in taken]
        names.append(f"frames {min(frames)} to {max(frames)}")
    elif numbers := [number for slice_ in taken if (number := slice_.header.instance_number) is not None]:
        names.append(f"images {min(numbers)} to {max(numbers)}")
    notes = [
        "The series holds more than one phase or reconstruction. "
        f"Analysed: {', '.join(names) or 'the first'}. Left out: {count_images(len(others))}."
    ]
    if selection.guessed:
        notes.append("Nothing in the headers tells the phases apart, so the slices analysed may mix them.")
    return notes


def shared_uid_notes(stack: Stack) -> list[str]:
    uids = Counter({each.instance: each.header.sop_instance_uid for each in stack.slices}.values())
    if not (sharing := sum(count for count in uids.values() if count > 1)):
        return []
    return [
        f"{count_images(sharing)} have no SOP Instance UID of their own, so an archive may not keep them all "
        "and a viewer may draw marks on the wrong one."
    ]


def spectral_notes(stack: Stack) -> list[str]:
    notes = []
    if is_virtual_non_contrast(stack.slices[0].header, stack.slices[0].frame):
        notes.append("Virtual non-contrast images lack some of the calcium in bone: lesions may be missed.")
    if energies := sorted({each.frame.energy_kev for each in stack.slices if each.frame.energy_kev}):
        notes.append(f"Virtual monoenergetic images at {' and '.join(f'{kev:g}' for kev in energies)} keV.")
    elif is_monoenergetic(stack.slices[0].frame):
        notes.append("Virtual monoenergetic images of an energy that is not stated: bone may be misjudged.")
    return notes


def quality_notes(stack: Stack) -> list[str]:
    geometry = stack.geometry
    notes = []
    if stack.lossy:
        notes.append("The images have been through lossy compression, which can hide or mimic small lesions.")
    thickest = stack.thicknesses_mm.max()
    if thickest > THICKEST_MM + 0.05:
        notes.append(
            f"Slices are {thickest:.3g} mm thick, over {THICKEST_MM:g} mm: small lesions may be missed."
        )
    apart = np.flatnonzero(~geometry.gap_after & (geometry.steps_mm > 1.3 * stack.touching_steps_mm))
    if len(apart):
        widest = apart[geometry.steps_mm[apart].argmax()]
        thickness_mm = stack.thicknesses_mm[widest : widest + 2].min()
        notes.append(
            f"Slices are {thickness_mm:.3g} mm thick but up to {geometry.steps_mm[widest]:.3g} mm apart: "
            "what lies between them was not imaged."
        )
    if any(slice_.frame.units == "US" for slice_ in stack.slices):
        notes.append("Rescale Type is unspecified; the values were taken as Hounsfield units.")
    return notes
