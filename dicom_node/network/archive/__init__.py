"""Finding and retrieving studies: one `Archive` interface, over DIMSE or DICOMweb. `search` builds on it."""

from contextlib import AbstractContextManager

from dicom_node.config.settings import Settings
from dicom_node.network.archive.dimse import open_dimse_archive
from dicom_node.network.archive.interface import Archive
from dicom_node.network.archive.web import open_web_archive
from dicom_node.network.query import NoAnswer


def open_archive(settings: Settings, name: str) -> AbstractContextManager[Archive]:
    """Connect to a peer in the way that its settings say. Raises `Unreachable` or `NoAnswer`."""
    if (peer := settings.archives.get(name)) is None:
        raise NoAnswer(f"{name} is no longer a peer with a port or a dicomweb table")
    if peer.dicomweb and peer.retrieval == "wado-rs":
        return open_web_archive(settings, peer.dicomweb)
    return open_dimse_archive(settings, peer)
