"""Adding a batch of instances, one Series Instance UID at a time."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, update

from storage.clock import NOW
from storage.indexing import corrections, origins, series_rows, transfers
from storage.indexing.instance import Instance, SecondCopy
from storage.indexing.versions import Change, store_versions
from storage.records import studies
from storage.schema import series


def add_instances(connection: Connection, images: Sequence[Instance], plan_in_s: float) -> list[SecondCopy]:
    """Index images, oldest first, and return the files that are only second copies.

    Indexing the same images again, as happens after a crash, changes nothing.
    """
    # A corrected object may come again in another study, so the study is not part of the key.
    by_series_uid: dict[str, list[Instance]] = defaultdict(list)
    for image in transfers.release_earlier_studies(connection, images):
        by_series_uid[image.series.series_uid].append(image)
    copies = []
    for series_uid, group in by_series_uid.items():
        rows = series_rows.SeriesRows(connection, series_uid, plan_in_s)
        changes, second_copies = store_versions(connection, rows, group)
        _apply(connection, changes)
        corrections.note_replacements(connection, changes)
        # Even a repeated image shows that the sender is still sending, but it reopens no settled series.
        at_work = series.c.id.in_(rows.receiving) & ~series.c.settled
        connection.execute(update(series).where(at_work).values(last_image_at=NOW))
        copies += second_copies
    origins.note_origins(connection, images)
    return copies


def _apply(connection: Connection, changes: Sequence[Change]) -> None:
    """Bring the rows of the series that have gained, lost or changed an instance up to date."""
    replaced = {old.series_id for change in changes for old in change.replaced}
    newest = {change.series_id: change.image for change in changes}
    newest_ct = {change.series_id: change.image for change in changes if change.image.is_ct}
    for series_id in sorted(replaced | newest.keys()):
        this = update(series).where(series.c.id == series_id)
        if series_id in newest_ct:
            connection.execute(this.values(has_ct=True))
        elif series_id not in replaced and series_rows.has_ct(connection, series_id):
            # A dose report or a screen capture has joined a CT series.
            series_rows.recount(connection, series_id)
            continue
        series_rows.unsettle(connection, series_id)
        if image := (newest | newest_ct).get(series_id):
            connection.execute(this.values(**vars(image.series)))
            studies.list_under(connection, series_id, image.study)
