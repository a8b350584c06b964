"""Keeping apart the slices of a series that share a SOP Instance UID, as some de-identifiers leave them.

The index takes a known UID for a new version of one image. So each further slice is indexed under the UID
joined with its position.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Connection

from storage.indexing import Instance, stored_headers


class _Copy(NamedTuple):
    position: str
    """Empty if the header has none."""
    instance_number: int | None
    transfer: str


def with_distinct_uids(connection: Connection, images: Sequence[Instance]) -> list[Instance]:
    """The images, oldest first, each with the UID under which it is indexed. A slice always gets the same."""
    copies = [_copy(image.header, image.transfer) for image in images]
    joined = [f"{image.sop_uid}@{copy.position}" for image, copy in zip(images, copies, strict=True)]
    series_uids, sop_uids = {each.series.series_uid for each in images}, {each.sop_uid for each in images}
    known: dict[tuple[str, str], list[_Copy]] = defaultdict(list)
    for row in stored_headers(connection, series_uids, sop_uids.union(joined)):
        known[row.series_uid, row.sop_uid].append(_copy(row.header, row.transfer))
    distinct = []
    for image, copy, joined_uid in zip(images, copies, joined, strict=True):
        series_uid = image.series.series_uid
        if known[series_uid, joined_uid] or _is_another_slice(copy, known[series_uid, image.sop_uid]):
            image = replace(image, sop_uid=joined_uid)
        known[series_uid, image.sop_uid].append(copy)
        distinct.append(image)
    return distinct


def _copy(header: dict[str, Any], transfer: str) -> _Copy:
    position = header.get("frames", [{}])[0].get("position_lps_mm", ())
    return _Copy(",".join(f"{mm:z.2f}" for mm in position), header.get("instance_number"), transfer)


def _is_another_slice(new: _Copy, earlier: Sequence[_Copy]) -> bool:
    positions = {each.position for each in earlier if each.position}
    if not new.position or not positions or new.position in positions:
        return False
    # An image whose position was corrected comes again later with the same number, and does so once.
    is_corrected = len(positions) == 1 and all(
        each.transfer != new.transfer and each.instance_number == new.instance_number for each in earlier
    )
    return not is_corrected
