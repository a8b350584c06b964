"""A message as an HL7 v2 ORU^R01. docs/delivery.md lists its fields."""

import re
from collections.abc import Iterator

import hl7

from dicom_node.config.message_destinations import Hl7Listener
from dicom_node.delivery.messages import Conclusion, Message, Status

_OWN_CODES = "99SPINECAD"
_SERVICE = ("SPINECAD", "Automated spine analysis (research use only)", _OWN_CODES)
_STATUSES = {Status.PRELIMINARY: "P", Status.FINAL: "F", Status.CORRECTED: "C"}  # Tables 0123 and 0085.
# These are for the observations alone: as the status of the order, X would cancel it.
_OBSERVATION_STATUSES = {
    Conclusion.NOT_ANALYSED: "X",
    Conclusion.WITHDRAWN: "D",
    Conclusion.WRONG_PATIENT: "W",
}
_MEANINGS = {
    Conclusion.FINDINGS: "Possible sclerotic lesions",
    Conclusion.NO_FINDINGS: "No sclerotic lesion found in the spine examined",
    Conclusion.PART_UNEXAMINED: "Part of the spine was not examined",
    Conclusion.INCOMPLETE: "Incomplete: images are missing",
    Conclusion.NOT_ANALYSED: "Not analysed",
    Conclusion.WITHDRAWN: "Withdrawn",
    Conclusion.WRONG_PATIENT: "Withdrawn: wrong patient or study",
}
_SEPARATORS = hl7.parse("MSH|^~\\&|")

Fields = dict[int, str | tuple[str, ...]]
"""By number: a field's text, or that of each of its components."""


def encode(sender: str, listener: Hl7Listener, message: Message) -> bytes:
    """`sender` is the name of the sending application."""
    body = "".join(_segment(name, fields) for name, fields in _body(message))
    try:
        return (_header(sender, listener, message, listener.character_set) + body).encode(
            "latin-1" if listener.character_set == "8859/1" else "utf-8"
        )
    except UnicodeEncodeError:
        return (_header(sender, listener, message, "UNICODE UTF-8") + body).encode(errors="replace")


def _header(sender: str, listener: Hl7Listener, message: Message, character_set: str) -> str:
    fields: Fields = {
        3: sender,
        4: listener.facility,
        5: listener.application,
        6: listener.facility,
        7: _created(message),
        9: ("ORU", "R01", "ORU_R01"),
        10: message.id,
        11: "P",
        12: listener.version,
        18: character_set,
    }
    # The first two fields are the separators themselves.
    return _segment("MSH|^~\\&", {number - 2: value for number, value in fields.items()})


def _body(message: Message) -> Iterator[tuple[str, Fields]]:
    def value(keyword: str) -> str:
        return str(message.study.get(keyword, ""))

    status, accession = _STATUSES[message.status], value("AccessionNumber")
    patient: Fields = {
        1: "1",
        3: (value("PatientID"), "", "", value("IssuerOfPatientID")),
        5: _name(value("PatientName")),
        7: value("PatientBirthDate"),
        8: value("PatientSex"),
    }
    yield "PID", patient
    order: Fields = {
        1: "1",
        3: accession,
        4: _SERVICE,
        7: value("StudyDate") and value("StudyDate") + value("StudyTime")[:6],
        18: accession,
        22: _created(message),
        24: "CT",
        25: status,
    }
    yield "OBR", order
    conclusion, reader = message.conclusion, ("", *_name(message.reader)) if message.reader else ""
    observations: list[Fields] = [
        {2: "ST", 3: ("113014", "DICOM Study", "DCM"), 5: value("StudyInstanceUID")},
        {
            2: "CE",
            3: ("CONCLUSION", "Conclusion", _OWN_CODES),
            5: (conclusion, _MEANINGS[conclusion], _OWN_CODES),
            # Never N for normal: only sclerosis of the spine is looked for.
            8: "A" if conclusion is Conclusion.FINDINGS else "",
            11: _OBSERVATION_STATUSES.get(conclusion, status),
        },
        # One field of formatted text, so that a shorter revision leaves no line of the old one behind.
        {2: "FT", 3: ("REPORT", "Report text", _OWN_CODES), 5: "\n".join(message.lines), 16: reader},
    ]
    for number, fields in enumerate(observations, 1):
        yield "OBX", {1: str(number), 11: status} | fields


def _created(message: Message) -> str:
    return f"{message.created_at:%Y%m%d%H%M%S%z}"


def _name(dicom_name: str) -> tuple[str, ...]:
    """The first of a name's representations. HL7 has the suffix before the prefix, and DICOM after it."""
    written = next((group for group in dicom_name.split("=") if group.strip("^ ")), "")
    family, given, middle, prefix, suffix = [*written.split("^"), *[""] * 5][:5]
    return family, given, middle, suffix, prefix


def _segment(name: str, fields: Fields) -> str:
    def field(number: int) -> str:
        value = fields.get(number, "")
        return "^".join(map(_escape, [value] if isinstance(value, str) else value)).rstrip("^")

    return "|".join([name, *map(field, range(1, max(fields) + 1))]).rstrip("|") + "\r"


def _escape(text: str) -> str:
    """Text that cannot end its field, its segment or the MLLP block."""
    lines = ("".join(letter if letter.isprintable() else " " for letter in line) for line in text.split("\n"))
    # The library would write other letters as code points, where HL7 wants them in the character set.
    return re.sub(r"[\r -~]+", lambda ascii_run: _SEPARATORS.escape(ascii_run[0]), "\r".join(lines))
