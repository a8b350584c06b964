"""Adding received instances to the index, and what follows for their series. Start at `adding`."""

from storage.indexing.adding import add_instances
from storage.indexing.attribution import add_loss, attribute_waiting, delete_disproved
from storage.indexing.instance import Instance, SecondCopy, SeriesTags
from storage.indexing.origins import raise_origin
from storage.indexing.repairs import note_repaired, note_undecodable
from storage.indexing.transfers import release_if_gone_on, release_transfer, released_losses
from storage.indexing.versions import has_other_uid, stored_headers

__all__ = [
    "Instance",
    "SecondCopy",
    "SeriesTags",
    "add_instances",
    "add_loss",
    "attribute_waiting",
    "delete_disproved",
    "has_other_uid",
    "note_repaired",
    "note_undecodable",
    "raise_origin",
    "release_if_gone_on",
    "release_transfer",
    "released_losses",
    "stored_headers",
]
