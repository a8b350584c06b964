"""The files of a delivery: a result's objects, checked against their checksums, or its rejection note."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from sqlalchemy import Row

from dicom_node.config.peers import Peer
from dicom_node.results.dicom.rejection_note import build_rejection_note
from dicom_node.results.stored import describe, document_or_remains, objects_of
from dicom_node.runtime.stores import Stores
from storage.files.store import fetch_intact
from storage.queues import builds
from storage.queues.deliveries import Delivery
from storage.records.results import StoredObject

Files = dict[StoredObject, Path]
"""What is still to be sent, in order, with paths that are valid inside the block that gave them."""


class DamagedResult(Exception):
    """Nothing of the result is sent until a worker has made its damaged files again."""


@contextmanager
def files_to_send(stores: Stores, delivery: Delivery, peer: Peer) -> Iterator[Files]:
    result, objects = objects_of(stores, delivery.result_id)
    if not delivery.withdrawal:
        left = [each for each in objects if each.kind in peer.objects and each.sop_uid not in delivery.sent]
        with intact_files(stores, result, left) as files:
            yield files
    # A note must give each object's series, which is not known of a format 1 file that was found damaged.
    elif peer.withdraw and (
        named := [each for each in objects if each.sop_uid in delivery.offered and each.series_uid]
    ):
        note = build_rejection_note(
            document_or_remains(stores, result.id),
            named,
            wrong_patient=result.wrong_patient,
            at=result.withdrawn_at,
        )
        with scratch_file(stores, note.content) as path:
            yield {replace(describe(note), kind="rejection note"): path}
    else:
        yield {}


@contextmanager
def intact_files(stores: Stores, result: Row, objects: Sequence[StoredObject]) -> Iterator[Files]:
    """Raises `DamagedResult`, and queues the repair, unless each still has its checksum."""
    with fetch_intact(stores.files, {result.folder + each.name: each.sha256 for each in objects}) as paths:
        if len(paths) < len(objects):
            with stores.database.writing() as connection:
                builds.enqueue_repair(connection, result.id)
            raise DamagedResult("stored files of the result are damaged, and are being made again")
        yield {each: paths[result.folder + each.name] for each in objects}


@contextmanager
def scratch_file(stores: Stores, content: bytes) -> Iterator[Path]:
    with NamedTemporaryFile(dir=stores.scratch) as file:
        Path(file.name).write_bytes(content)
        yield Path(file.name)
