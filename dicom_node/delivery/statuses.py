"""What an archive's DICOM status means, by C-STORE and by STOW-RS alike."""

from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_node.delivery.transport import Answer, Reply

DUPLICATE, _RESOURCE_LIMITATION = 0x0111, 0x0213
# dcm4chee's `StoreService` gives these from the range for "out of resources", though waiting mends none.
_LASTING_REFUSALS = {
    0xA770: "it has this rejection note already",
    0xA771: "the object was rejected earlier",
    0xA772: "it does not have an object that the note names",
    0xA773: "an object that the note names has another class",
    0xA774: "an object that the note names is rejected already",
    0xA775: "such a rejection note is not allowed",
    0xA776: "the study must still be retained",
    0xA777: "there is no patient ID",
    0xA778: "the study has another patient ID",
    0xA779: "the patient has other details",
}


def read_status(status: int) -> Answer:
    """See PS3.4 B.2.3 and PS3.7 C. A warning or "duplicate" counts as stored."""
    if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING) or status == DUPLICATE:
        return Answer.STORED
    is_busy = (status >> 8 == 0xA7 and status not in _LASTING_REFUSALS) or status == _RESOURCE_LIMITATION
    return Answer.BUSY if is_busy else Answer.REFUSED


def status_reply(what: str, status: int) -> Reply:
    meaning = f" (in dcm4chee: {_LASTING_REFUSALS[status]})" if status in _LASTING_REFUSALS else ""
    remark = f"it answered the {what} with status {status:04X}{meaning}" if status else ""
    return Reply(read_status(status), remark)
