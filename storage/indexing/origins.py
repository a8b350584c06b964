"""Whether a study was sent or fetched. That decides its priority, and whether it gets a result."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection, Row, select, update

from storage import priorities
from storage.clock import NOW
from storage.indexing.instance import Instance
from storage.queues import fetches
from storage.queues.priority import set_priority
from storage.records import events
from storage.records.studies import Origin
from storage.schema import instances, series, studies

_RANKS: list[Origin | None] = [None, Origin.PRIOR, Origin.PULLED, Origin.PUSHED]


def note_origins(connection: Connection, images: Sequence[Instance]) -> None:
    """Record how these images came. Their studies must be locked."""
    by_study = defaultdict(list)
    for image in images:
        if image.is_ct:
            by_study[image.study.study_uid].append(image)
    for study_uid, own in by_study.items():
        # An image that the node did not ask for is never taken as fetched, whatever it claims.
        asked = [fetch for fetch in fetches.fetches_of(connection, study_uid) if fetch.started]
        if any(image.fetched for image in own):
            fetches.note_originator_named(connection, asked)
        unnamed = [image for image in own if not (image.fetched and asked)]
        if unnamed and not _may_be_fetched(connection, study_uid, unnamed, asked):
            raise_origin(connection, study_uid, Origin.PUSHED, priorities.LIVE, unnamed[-1].sender)
        else:
            origin = Origin.PULLED if any(fetch.pull_id for fetch in asked) else Origin.PRIOR
            raise_origin(
                connection, study_uid, origin, min(fetch.priority for fetch in asked), own[-1].sender
            )


def _may_be_fetched(
    connection: Connection, study_uid: str, unnamed: Sequence[Instance], asked: Sequence[Row]
) -> bool:
    """Whether images that name no Move Originator may have come by one of the fetches `asked`."""
    if not fetches.may_have_moved(connection, asked, unnamed[-1].arrived_at):
        return False
    if any(fetch.ended_at is None for fetch in asked):
        return True
    # An archive that sends after its answer still sends each image once. One that comes again was pushed.
    repeated = (
        select(instances.c.id)
        .select_from(instances.join(series).join(studies))
        .where(studies.c.study_uid == study_uid, instances.c.transfer != instances.c.first_transfer)
        .where(instances.c.last_arrived_at > max(fetch.ended_at for fetch in asked))
    )
    return connection.scalar(repeated.limit(1)) is None


def raise_origin(connection: Connection, study_uid: str, origin: Origin, priority: int, sender: str) -> None:
    """Record that a study has come in this way too. What was only a prior may now get a result."""
    query = select(*studies.c["id", "origin", "priority"]).filter_by(study_uid=study_uid)
    study = connection.execute(query.with_for_update(key_share=True)).first()
    if study is None:
        return
    if study.origin is None:
        connection.execute(update(studies).filter_by(id=study.id).values(origin=origin, priority=priority))
        return
    rises = _RANKS.index(origin) > _RANKS.index(study.origin)
    # A prior's priority was borrowed from the study that waited for it.
    if priority < study.priority or (rises and study.origin == Origin.PRIOR):
        set_priority(connection, study.id, priority)
    if rises:
        _promote(connection, study, origin, sender)


def _promote(connection: Connection, study: Row, origin: Origin, sender: str) -> None:
    connection.execute(
        update(studies).filter_by(id=study.id).values(origin=origin, plan_at=NOW, changed_at=NOW)
    )
    # It is treated as if it were arriving for the first time, as the rest of it may be on its way.
    arriving = {"sender": sender, "settled": False, "deliverable": False, "last_image_at": NOW}
    own_ct = update(series).where(series.c.study_id == study.id, series.c.has_ct)
    for series_id in connection.scalars(own_ct.values(arriving).returning(series.c.id)).all():
        events.record(connection, series_id, origin, f"from {sender}")
