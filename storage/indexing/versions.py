"""The versions of an instance, which differ in their bytes: storing them, and choosing the current one."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection, Row, bindparam, insert, select, update

from storage.indexing.instance import Instance, SecondCopy
from storage.indexing.series_rows import SeriesRows
from storage.records import studies
from storage.schema import instances, series


@dataclass
class Version:
    """The columns of a row of `instances` that decide between versions, or that a later copy changes."""

    id: int | None
    series_id: int
    sop_uid: str
    sha256: str
    file: str
    identity: str
    damaged: bool
    first_transfer: str
    arrived_at: float
    released: bool = False
    lost: bool = False
    current: bool = False
    transfer: str = ""
    last_arrived_at: float = 0.0


@dataclass(frozen=True)
class Change:
    """An instance is new, or has come with other bytes. `image` is its current version."""

    series_id: int
    image: Instance
    replaced: Sequence[Version]


def store_versions(
    connection: Connection, rows: SeriesRows, images: Sequence[Instance]
) -> tuple[list[Change], list[SecondCopy]]:
    """Write the rows of images that have one Series Instance UID, given oldest first."""
    by_sop_uid: dict[str, list[Instance]] = defaultdict(list)
    for image in images:
        by_sop_uid[image.sop_uid].append(image)
    stored = _stored_versions(connection, rows.series_uid, list(by_sop_uid))
    histories = [_History(stored[sop_uid]) for sop_uid in by_sop_uid]
    changes = [each.add(copies, rows) for each, copies in zip(histories, by_sop_uid.values(), strict=True)]
    _write(connection, histories)
    return list(filter(None, changes)), [copy for history in histories for copy in history.second_copies]


def stored_headers(
    connection: Connection, series_uids: Collection[str], sop_uids: Collection[str]
) -> Sequence[Row]:
    """The series UID, SOP Instance UID, header and transfer of each stored version that has such UIDs."""
    query = select(series.c.series_uid, *instances.c["sop_uid", "header", "transfer"]).join(series)
    query = query.where(series.c.series_uid.in_(series_uids), instances.c.sop_uid.in_(sop_uids))
    return connection.execute(query).all()


def has_other_uid(connection: Connection, series_uid: str, sop_uid: str) -> bool:
    """Whether the series holds an image that came under another SOP Instance UID."""
    is_other = (
        instances.c.sop_uid != sop_uid,
        ~instances.c.sop_uid.startswith(f"{sop_uid}@", autoescape=True),
    )
    query = select(instances.c.id).join(series).where(series.c.series_uid == series_uid, *is_other)
    return connection.scalar(query.limit(1)) is not None


class _History:
    """The versions of one SOP Instance UID, changed in memory."""

    def __init__(self, stored: list[Version]) -> None:
        self.before, self.versions = stored, [replace(version) for version in stored]
        self.first_copies: list[tuple[Version, Instance]] = []
        """Each new version, with the image that brought it."""
        self.second_copies: list[SecondCopy] = []

    def add(self, copies: Sequence[Instance], rows: SeriesRows) -> Change | None:
        undecodable = {version.sha256 for version in self.versions if version.damaged}
        copies = [replace(image, damaged=True) if image.sha256 in undecodable else image for image in copies]
        before = next((version for version in self.before if version.current), None)
        chosen = _choose(before, copies)
        if chosen is None:
            assert before is not None
            home = before.series_id
        else:
            home = rows.id_for(chosen)
        # What a damaged copy says of its study is not believed, so it is kept beside the current version.
        versions = [self._keep(image, home if image.damaged else rows.id_for(image)) for image in copies]
        released = any(each.released for each in copies) or any(each.released for each in self.before)
        for version in self.versions:
            version.released = released
        if chosen is None:
            return None
        current = versions[copies.index(chosen)]
        current.series_id = home
        for version in self.versions:
            version.current = version is current
        # After an outage a version and its correction come in one batch, which is a replacement too.
        replaced = [new for new, _ in self.first_copies if new is not current and not new.damaged]
        if before and before.id != current.id:
            replaced.insert(0, before)
        return Change(home, chosen, replaced) if replaced or before is None else None

    def _keep(self, image: Instance, series_id: int) -> Version:
        """The version that has this image's bytes, which is added if there is none."""
        same = (each for each in self.versions if each.sha256 == image.sha256)
        version = next((each for each in same if image.damaged or each.series_id == series_id), None)
        if version is None:
            first = self.versions[0] if self.versions else None
            version = Version(
                None,
                series_id,
                image.sop_uid,
                image.sha256,
                image.file,
                image.identity,
                image.damaged,
                first_transfer=first.first_transfer if first else image.transfer,
                arrived_at=first.arrived_at if first else image.arrived_at,
            )
            self.versions.append(version)
            self.first_copies.append((version, image))
        elif version.file in ("", image.file):
            version.file, version.lost = image.file, False
        else:
            self.second_copies.append(
                SecondCopy(image.file, version.file, version.id if version.lost else None)
            )
        version.transfer, version.last_arrived_at = image.transfer, image.arrived_at
        return version


def _choose(current: Version | None, copies: Sequence[Instance]) -> Instance | None:
    """The copy that is to be the current version, or None if the current one stays."""
    if sound := [image for image in copies if not image.damaged]:
        return sound[-1]
    # If every copy is damaged, one with corrected patient details still wins, to stay with its series.
    if current is None or (current.damaged and current.identity != copies[-1].identity):
        return copies[-1]
    return None


def _stored_versions(
    connection: Connection, series_uid: str, sop_uids: list[str]
) -> dict[str, list[Version]]:
    """Every version of these instances in any study, oldest first, by SOP Instance UID."""
    series_ids = connection.scalars(select(series.c.id).filter_by(series_uid=series_uid)).all()
    query = select(*instances.c[*Version.__dataclass_fields__]).where(
        instances.c.series_id.in_(series_ids), instances.c.sop_uid.in_(sop_uids)
    )
    found = defaultdict(list)
    for row in connection.execute(query.order_by(instances.c.id)):
        found[row.sop_uid].append(Version(*row))
    return found


def _write(connection: Connection, histories: Sequence[_History]) -> None:
    pairs = [pair for each in histories for pair in zip(each.before, each.versions, strict=False)]
    # A series never has two current versions of an instance, not even between two statements.
    changed = sorted((new for old, new in pairs if new != old), key=lambda version: version.current)
    if changed:
        rows = [{**_columns(version), "version_id": version.id} for version in changed]
        connection.execute(update(instances).where(instances.c.id == bindparam("version_id")), rows)
    if added := [pair for history in histories for pair in history.first_copies]:
        rows = [{**_columns(version), "header": image.header} for version, image in added]
        connection.execute(insert(instances), rows)
    for series_id in {old.series_id for old, new in pairs if old.lost and not new.lost}:
        studies.touch(connection, series_id)


def _columns(version: Version) -> dict[str, object]:
    return {name: value for name, value in vars(version).items() if name != "id"}
