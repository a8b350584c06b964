"""Deciding from its headers whether a series can be analysed, and on which slices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from dicom_node.reading.headers.header import Header
from dicom_node.reading.limits import GIB, MAX_SLICES, MAX_VOLUME_BYTES
from dicom_node.reading.series.eligibility import Refusal, depth_fault, refuse_frame, refuse_object
from dicom_node.reading.series.notes import (
    left_out_notes,
    list_reasons,
    phase_notes,
    quality_notes,
    shared_uid_notes,
    shortfall_notes,
)
from dicom_node.reading.series.phases import select_pass
from dicom_node.reading.series.spans import length_mm, subtract
from dicom_node.reading.series.stack import Slice, Stack, group_by_layout
from pipeline.findings import Span


class Eligibility(StrEnum):
    ELIGIBLE = "eligible"
    SKIPPED = "skipped"
    """Not meant for analysis, such as a scout. It is recorded, and nothing is delivered."""
    UNUSABLE = "unusable"
    """It appears to be axial CT, but cannot be analysed."""


@dataclass(frozen=True, eq=False)
class Assessment:
    eligibility: Eligibility
    header: Header
    """A representative header: that of the stack's first slice, if there is a stack."""
    reason: str | None = None
    """None when eligible."""
    stack: Stack | None = field(default=None, repr=False)
    """None unless eligible."""
    notes: tuple[str, ...] = ()
    missing_images: tuple[str, ...] = ()
    """Sentences about the axial images that did not come, or cannot be used."""
    axial_z_mm: tuple[Span, ...] = ()
    """The z ranges in which the series has axial images, whether or not they are in the stack."""

    @property
    def series_uid(self) -> str:
        return self.header.series_uid


def assess_series(headers: Sequence[Header]) -> Assessment:
    """Assess one series from its headers, of which there must be at least one, in any order."""
    slices: list[Slice] = []
    refusals: list[Refusal] = []
    axial: list[Slice] = []
    instances = _deduplicate(headers)
    for instance in instances:
        header = headers[instance]
        if refusal := refuse_object(header):
            refusals.append(refusal)
            continue
        for index, frame in enumerate(header.frames):
            refusal = refuse_frame(header, frame)
            if refusal is None:
                slices.append(Slice(instance, index, header))
            else:
                refusals.append(refusal)
            if refusal is None or refusal.may_be_axial_ct:
                axial.append(Slice(instance, index, header))
    faults = [refusal.reason for refusal in refusals if refusal.may_be_axial_ct]
    if not slices:
        eligibility = Eligibility.UNUSABLE if faults else Eligibility.SKIPPED
        return Assessment(eligibility, headers[0], list_reasons(faults or [each.reason for each in refusals]))

    selections = [select_pass(layout) for layout in group_by_layout(slices)]
    best = max(selections, key=lambda each: (_stack_length_mm(each.stack), each.stack.field_of_view_mm))
    stack = best.stack
    if reason := _over_limit(stack) or depth_fault(slice_.header for slice_ in stack.slices):
        return Assessment(Eligibility.UNUSABLE, stack.slices[0].header, reason)
    others = len(slices) - len(stack.slices) - len(best.left_out)
    unwanted = [refusal.reason for refusal in refusals if not refusal.may_be_axial_ct]
    unwanted += ["another matrix, orientation, pixel spacing or frame of reference"] * others
    shortfall = shortfall_notes(len(instances), max(header.expected_instances or 0 for header in headers))
    return Assessment(
        Eligibility.ELIGIBLE,
        stack.slices[0].header,
        stack=stack,
        notes=(
            *quality_notes(stack),
            *phase_notes(best),
            *left_out_notes(unwanted),
            *shared_uid_notes(stack),
        ),
        missing_images=(*shortfall, *left_out_notes(faults)),
        axial_z_mm=_z_spans(axial, stack),
    )


def _deduplicate(headers: Sequence[Header]) -> list[int]:
    """The index of each instance's best copy (undamaged, then lossless), sorted by SOP Instance UID."""
    best: dict[object, int] = {}
    for index in sorted(range(len(headers)), key=lambda at: (bool(headers[at].damage), headers[at].lossy)):
        header = headers[index]
        # The key includes the position, because some de-identifiers give every slice the same UID.
        best.setdefault((header.sop_instance_uid, header.frames and header.frames[0].position_lps_mm), index)
    return sorted(best.values(), key=lambda index: headers[index].sop_instance_uid)


def _stack_length_mm(stack: Stack) -> int:
    """The length that a stack covers, without its gaps. A stack of one slice has length 0."""
    return round(length_mm(stack.z_spans_mm)) if len(stack.slices) > 1 else 0


def _over_limit(stack: Stack) -> str | None:
    if len(stack.slices) > MAX_SLICES:
        return f"the series has {len(stack.slices):,} slices; the limit is {MAX_SLICES:,}"
    size = 2 * math.prod(stack.shape)
    if size > MAX_VOLUME_BYTES:
        return (
            f"the decoded series would take {size / GIB:.1f} GiB; the limit is {MAX_VOLUME_BYTES // GIB} GiB"
        )
    return None


def _z_spans(slices: Sequence[Slice], stack: Stack) -> tuple[Span, ...]:
    """The merged z ranges of the stack and of the other `slices` that have a position."""
    step = stack.geometry.spacing_zyx_mm[0]
    taken = {(slice_.instance, slice_.frame_index) for slice_ in stack.slices}
    to_centre = float(stack.centres_lps_mm[0, 2] - stack.geometry.positions_lps_mm[0, 2])
    spans = list(stack.z_spans_mm)
    for slice_ in slices:
        frame = slice_.frame
        if frame.position_lps_mm and (slice_.instance, slice_.frame_index) not in taken:
            z = frame.position_lps_mm[2] + to_centre
            half = min(step, frame.thickness_mm or step) / 2
            spans.append((z - half, z + half))
    return tuple(subtract(spans, ()))
