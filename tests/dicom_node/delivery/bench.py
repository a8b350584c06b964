"""A result that waits to be sent, and an archive that answers as it is told to."""

import threading
from contextlib import contextmanager
from dataclasses import replace

from pydicom import Dataset, FileMetaDataset, uid
from pynetdicom import AE, evt
from sqlalchemy import update

from dicom_node.config.object_kinds import SOP_CLASS_UIDS, ObjectKind
from dicom_node.config.settings import Settings
from dicom_node.delivery.dispatcher import Dispatcher
from dicom_node.network.commitment import PUSH_MODEL
from dicom_node.network.presentation_contexts import VERIFICATION
from dicom_node.network.tls import tls_context
from dicom_node.runtime.stores import open_stores
from storage import schema
from storage.files.store import sha256_of
from storage.queues.deliveries import MAX_REFUSALS
from storage.records.results import FINDINGS_FILE, StoredObject
from tests.peers.network import free_port
from tests.storage import rows
from tests.storage.empty_database import create_tables

KINDS = (ObjectKind.SEG, ObjectKind.SR, ObjectKind.PICTURES, ObjectKind.GSPS)


@contextmanager
def archive(port, answer=lambda kind: 0, *, rejects=(), tls=None, syntaxes=None, aborts_at=None, handlers=()):
    offered = []

    def store(event):
        kind = next(
            kind for kind, sop_class in SOP_CLASS_UIDS.items() if sop_class == event.dataset.SOPClassUID
        )
        offered.append(kind)
        return event.assoc.abort() if answer(kind) is None else answer(kind)

    def negotiate(event):
        proposed = event.assoc.requestor.primitive.presentation_context_definition_list
        if SOP_CLASS_UIDS.get(aborts_at) in [context.abstract_syntax for context in proposed]:
            event.assoc.abort()

    entity = AE("PACS")
    entity.add_supported_context(VERIFICATION)
    if handlers:
        entity.add_supported_context(PUSH_MODEL)
    for kind in set(ObjectKind) - set(rejects):
        entity.add_supported_context(SOP_CLASS_UIDS[kind], syntaxes)
    context = tls and tls_context(Settings(tls=tls).tls, server=True)
    entity.start_server(
        ("127.0.0.1", port),
        False,
        context,
        [(evt.EVT_C_STORE, store), (evt.EVT_REQUESTED, negotiate), *handlers],
    )
    try:
        yield offered
    finally:
        entity.shutdown()


class Bench:
    """One published result, with four kinds of object, that waits for the peer "pacs"."""

    def __init__(self, folder, peer=(), **settings):
        self.port = free_port()
        peers = {"pacs": {"ae_title": "PACS", "host": "127.0.0.1", "port": self.port, **dict(peer)}}
        self.settings = Settings(data=folder / "data", **{"peers": peers} | settings)
        self.stores = open_stores(self.settings)
        create_tables(self.stores.database)
        objects = [StoredObject(kind, kind, SOP_CLASS_UIDS[kind], uid.generate_uid()) for kind in KINDS]
        for stored in objects:
            dataset = Dataset()
            dataset.SOPClassUID, dataset.SOPInstanceUID = stored.sop_class_uid, stored.sop_uid
            dataset.file_meta = FileMetaDataset()
            dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            dataset.save_as(folder / stored.name, enforce_file_format=True)
            self.stores.files.put({f"results/1/{stored.name}": folder / stored.name})
        rows.queue_series(self.stores.database)
        objects = [replace(stored, sha256=sha256_of(folder / stored.name)) for stored in objects]
        objects.append(StoredObject("", FINDINGS_FILE, "", ""))
        rows.publish_next(self.stores.database, folder="results/1/", objects=tuple(objects))

    def last_try(self):
        """The try after which one more refusal is final."""
        with self.stores.database.writing() as connection:
            connection.execute(update(schema.deliveries).values(refusals=MAX_REFUSALS - 1))
        return self.deliver()

    def deliver(self, after_s=60):
        """One try. Returns the job's state and reason."""
        rows.pass_time(self.stores.database, after_s)
        may_send = threading.Event()
        may_send.set()
        Dispatcher("pacs", self.settings, self.stores, may_send).step()
        (entry,) = rows.entries(self.stores.database)
        return entry.state, entry.reason
