"""A summary of one instance's attributes. Headers are stored as JSON, so a new field needs a default."""

from pydantic import BaseModel, ConfigDict

from pipeline.imaging.geometry import Point

MATCHED_TEXT = ("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber")
"""The text attributes on which a PACS matches a result with its patient and order."""


class _Summary(BaseModel):
    model_config = ConfigDict(frozen=True)


class Identity(_Summary):
    """The attributes that identify the patient and the order. A PACS may correct them later."""

    patient_id: str = ""
    issuer_of_patient_id: str = ""
    patient_name: str = ""
    patient_birth_date: str = ""
    patient_sex: str = ""
    accession_number: str = ""


class PixelFormat(_Summary):
    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    high_bit: int
    signed: bool
    padding: tuple[int, int] | None = None
    """The 16 bits of Pixel Padding Value and of its range limit, unsigned whatever their VR."""

    @property
    def frame_bytes(self) -> int:
        return self.rows * self.columns * self.samples * self.bits_allocated // 8


class Frame(_Summary):
    """The attributes of one frame. An absent or invalid number is None."""

    position_lps_mm: Point | None = None
    orientation: tuple[float, ...] | None = None
    pixel_spacing_mm: tuple[float, ...] | None = None
    """Between rows, then between columns."""
    thickness_mm: float | None = None
    slope: float | None = None
    intercept: float | None = None
    units: str = ""
    image_type: tuple[str, ...] = ()
    kernel: str = ""
    acquisition_number: int | None = None
    acquisition_time: str = ""
    phase: str = ""
    """Stack ID, temporal position, energy and cardiac or respiratory phase, joined into one key."""
    energy_kev: float | None = None
    """Of a virtual monoenergetic image."""


class Header(_Summary):
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    study_uid: str
    frame_of_reference_uid: str = ""
    transfer_syntax_uid: str
    identity: Identity = Identity()
    encoded_identity: dict[str, str] = {}
    """Unless all are ASCII: the bytes of `MATCHED_TEXT` as Latin-1 letters, and their character set."""
    study_date: str = ""
    modality: str = ""
    instance_number: int | None = None
    expected_instances: int | None = None
    """Number of Series Related Instances, if the sender gave it."""
    images_in_acquisition: int | None = None
    lossy: bool = False
    tags: dict[str, str] = {}
    """The text of each attribute in `RULE_TAGS` that has a value, by keyword."""
    pixels: PixelFormat | None = None
    frames: tuple[Frame, ...] = ()
    """Empty unless the SOP class is CT."""
    damage: str | None = None
    """Why the pixels cannot be read, as a phrase that names the file; None if undamaged."""
