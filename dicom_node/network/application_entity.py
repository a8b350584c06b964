"""The node's application entity."""

from pynetdicom import AE, _config

from dicom_node.config.settings import Settings
from dicom_node.network.pynetdicom_tuning import skip_unknown_items

MAX_PDU_BYTES = 2**20
MAX_UID_LENGTH = 256
"""The standard allows 64, which some de-identifiers and old equipment exceed."""

# pynetdicom's own log handlers halve its speed, and would print patient data.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
# By default it aborts on a flaw in a peer's AE title, version name or UID, such as NUL padding.
_config.VALIDATORS["AE"] = lambda value: (True, "")
_config.VALIDATORS["UI"] = lambda value: (len(value) <= MAX_UID_LENGTH, "is too long")
_config.CODECS = ("ascii", "latin_1")
skip_unknown_items()


def application_entity(settings: Settings) -> AE:
    entity = AE(settings.ae_title)
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = settings.limits.handshake_s
    entity.acse_timeout = entity.dimse_timeout = settings.limits.reply_s
    entity.network_timeout = None
    return entity
