"""Results. One is stored first, published when its study is quiet, and may later be withdrawn."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from storage.clock import NOW
from storage.files import trash
from storage.records import events
from storage.schema import results, series

FINDINGS_FILE = "findings.json"
"""In every result's folder, beside its objects."""

_WITHOUT_DOCUMENT = select(*(column for column in results.c if column is not results.c.document))


@dataclass(frozen=True)
class StoredObject:
    """A file of a result. For findings.json the kind and the UIDs are empty."""

    kind: str
    name: str
    """The file's name in the result's folder."""
    sop_class_uid: str
    sop_uid: str
    series_uid: str = ""
    sha256: str = ""


@dataclass(frozen=True)
class NewResult:
    input: dict[str, Any]
    document: str
    folder: str
    """Its key in the file store, ending in "/"."""
    objects: tuple[StoredObject, ...]
    # The rest repeats what lists show of the document.
    model: str
    outcome: str
    lesions: int
    reason: str | None = None
    reader: str | None = None
    caveat: str | None = None
    examined: str | None = None
    diffuse_in: str | None = None
    change: str | None = None
    missing_images: str | None = None
    prior_study_uid: str | None = None


def objects_of(result: Row) -> list[StoredObject]:
    return [StoredObject(**fields) for fields in result.objects]


def is_current(result: Row) -> bool:
    return result.published_at is not None and result.withdrawn_at is None


def _in_words(result: NewResult) -> str:
    if result.outcome == "not_analysed":
        return f"not analysed: {result.reason}"
    if result.diffuse_in:
        found = f"diffuse sclerosis in {result.diffuse_in}"
    elif result.lesions:
        found = events.counted(result.lesions, "lesion")
    else:
        found = f"no lesion found in {result.examined}" if result.examined else "no lesion found"
    return ", ".join(filter(None, [found, result.caveat, result.reason]))


def add_result(connection: Connection, series_id: int, result: NewResult) -> int:
    result_id = connection.execute(
        insert(results).values(**asdict(result), series_id=series_id, created_at=NOW).returning(results.c.id)
    ).scalar_one()
    trash.cancel(connection, [result.folder])
    events.record(connection, series_id, "result", f"result {result_id}: {_in_words(result)}")
    return result_id


def get_result(connection: Connection, result_id: int) -> Row:
    """The row without its document."""
    return connection.execute(_WITHOUT_DOCUMENT.where(results.c.id == result_id)).one()


def results_of(connection: Connection, study_id: int) -> list[Row]:
    """All of a study's results, oldest first, without their documents."""
    query = _WITHOUT_DOCUMENT.join(series).where(series.c.study_id == study_id)
    return list(connection.execute(query.order_by(results.c.id)))


def result_of_series(connection: Connection, series_id: int) -> Row | None:
    """The published result that a series is part of, unless the study has changed since."""
    result_id = connection.scalar(select(series.c.result_id).where(series.c.id == series_id))
    return get_result(connection, result_id) if result_id else None


def stored_document(connection: Connection, result_id: int) -> str | None:
    return connection.execute(select(results.c.document).filter_by(id=result_id)).scalar_one()


def set_document(connection: Connection, result_id: int, document: str) -> None:
    connection.execute(update(results).filter_by(id=result_id).values(document=document))


def set_objects(connection: Connection, result_id: int, objects: Sequence[StoredObject]) -> None:
    connection.execute(update(results).filter_by(id=result_id).values(objects=list(map(asdict, objects))))


def confirm(connection: Connection, result: Row, result_input: dict[str, Any]) -> None:
    """Record that this input gives what an existing result already says."""
    connection.execute(update(results).filter_by(id=result.id).values(input=result_input))


def discard(connection: Connection, result: Row) -> None:
    """Delete a result that was outdated before it was published."""
    connection.execute(delete(results).filter_by(id=result.id))
    trash.discard(connection, [result.folder])
