"""One file of a result, ready to be stored or sent."""

from dataclasses import dataclass, field
from io import BytesIO

from pydicom import Dataset

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results.sequence_encoding import with_encoded_sequences
from dicom_node.results.text_encoding import encode_own_text

FINDINGS_JSON = "findings.json"


@dataclass(frozen=True)
class ResultFile:
    name: str
    """Unique within the result: seg.dcm, sr.dcm, summary.dcm, lesion-01.dcm, findings.json."""
    content: bytes = field(repr=False)
    kind: ObjectKind | None = None
    """None for findings.json, whose UIDs are empty."""
    sop_class_uid: str = ""
    sop_uid: str = ""
    series_uid: str = ""

    @classmethod
    def of(cls, name: str, kind: ObjectKind, dataset: Dataset) -> "ResultFile":
        file = BytesIO()
        encode_own_text(dataset)
        with_encoded_sequences(dataset).save_as(file, enforce_file_format=True)
        uids = dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID
        return cls(name, file.getvalue(), kind, *map(str, uids))


def file_name(stem: str, number: int = 1) -> str:
    """The name of the first, second or later object of a kind: gsps.dcm, gsps-2.dcm."""
    return f"{stem}.dcm" if number == 1 else f"{stem}-{number}.dcm"
