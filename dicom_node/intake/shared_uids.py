"""Keeping apart the slices of a series that share a SOP Instance UID, as some de-identifiers leave them.

The index takes a known UID for a new version of one image. So each further slice is indexed under the UID
joined with its position.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection

from storage.indexing import Instance, has_other_uid, stored_headers


class _Copy(NamedTuple):
    position: str
    """Empty if the header has none."""
    instance_number: int | None
    transfer: str
    frames: int


def with_distinct_uids(connection: Connection, images: Sequence[Instance]) -> list[Instance]:
    """The images, oldest first, each with the UID under which it is indexed. A slice always gets the same."""
    copies = [_copy(image.header, image.transfer) for image in images]
    joined = [f"{image.sop_uid}@{copy.position}" for image, copy in zip(images, copies, strict=True)]
    series_uids, sop_uids = {each.series.series_uid for each in images}, {each.sop_uid for each in images}
    known: dict[tuple[str, str], list[_Copy]] = defaultdict(list)
    for row in stored_headers(connection, series_uids, sop_uids.union(joined)):
        known[row.series_uid, row.sop_uid].append(_copy(row.header, row.transfer))

    def is_only_uid(image: Instance) -> bool:
        series_uid = image.series.series_uid
        in_batch = {each.sop_uid for each in images if each.series.series_uid == series_uid}
        return len(in_batch) == 1 and not has_other_uid(connection, series_uid, image.sop_uid)

    distinct = []
    for image, copy, joined_uid in zip(images, copies, joined, strict=True):
        series_uid = image.series.series_uid
        earlier = known[series_uid, image.sop_uid]
        if known[series_uid, joined_uid] or _is_another_slice(copy, earlier, partial(is_only_uid, image)):
            image = replace(image, sop_uid=joined_uid)
        known[series_uid, image.sop_uid].append(copy)
        distinct.append(image)
    return distinct


def _copy(header: dict[str, Any], transfer: str) -> _Copy:
    frames = header.get("frames") or [{}]
    position = ",".join(f"{mm:z.2f}" for mm in frames[0].get("position_lps_mm", ()))
    return _Copy(position, header.get("instance_number"), transfer, len(frames))


def _is_another_slice(new: _Copy, earlier: Sequence[_Copy], is_only_uid: Callable[[], bool]) -> bool:
    positions = {each.position for each in earlier if each.position}
    if not new.position or not positions or new.position in positions:
        return False
    # An image whose position was corrected comes again later with the same number.
    if any(each.transfer == new.transfer or each.instance_number != new.instance_number for each in earlier):
        return True
    # So do slices that share their number too and come one by one, but then the series has no other UID.
    return new.frames == 1 and is_only_uid()
