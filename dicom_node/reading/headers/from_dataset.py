"""Summarising a parsed dataset as a `Header`."""

from typing import cast

from pydicom import Dataset
from pydicom.datadict import keyword_dict

from dicom_node.reading.errors import ReadError
from dicom_node.reading.formats import CT_SOP_CLASSES, is_lossy
from dicom_node.reading.headers.attributes import Attributes, is_plain, items_of
from dicom_node.reading.headers.character_set import attributes_of, character_set
from dicom_node.reading.headers.header import MATCHED_TEXT, Frame, Header, Identity, PixelFormat
from dicom_node.reading.headers.rule_tags import rule_tags
from dicom_node.reading.headers.spectral import monoenergetic_kev
from dicom_node.reading.limits import MAX_SLICES
from pipeline.imaging.geometry import Point

# The functional groups that hold what a single-frame image keeps at its top level (PS3.3 C.7.6.16, C.8.15.3).
_MACROS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "CTImageFrameTypeSequence",
    "CTReconstructionSequence",
    "CTXRayDetailsSequence",
    "CardiacSynchronizationSequence",
    "RespiratorySynchronizationSequence",
    "MultienergyCTCharacteristicsSequence",
    "FrameContentSequence",
    "PixelMeasuresSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
    "PixelValueTransformationSequence",
)
_MACRO_TAGS = [keyword_dict[keyword] for keyword in _MACROS]
_PHASE_TEXT = ("StackID", "TemporalPositionIdentifier", "KVP")
_PHASE_BINARY = (
    "TemporalPositionIndex",
    "MonoenergeticEnergyEquivalent",
    "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase",
)
_FARTHEST_MM = 100_000
# A greater Slice Thickness must be an error, and would hide every gap between slices.
_THICKEST_MM = 50
_UNSPECIFIED_UNITS = ("US", "UNSPECIFIED", "UNKNOWN", "NONE")


def summarise(dataset: Dataset, transfer_syntax: str, *, name: str, damage: str | None = None) -> Header:
    """Build the header. Raises `ReadError` if the SOP class, instance, series or study UID is missing."""
    top = attributes_of(dataset.file_meta, dataset)
    uids = {
        "SOP Class UID": top.text("SOPClassUID") or top.text("MediaStorageSOPClassUID"),
        "SOP Instance UID": top.text("SOPInstanceUID") or top.text("MediaStorageSOPInstanceUID"),
        "Study Instance UID": top.text("StudyInstanceUID"),
        "Series Instance UID": top.text("SeriesInstanceUID"),
    }
    for label, value in uids.items():
        if not value:
            raise ReadError(damage or f"{name} has no {label}")
    sop_class, sop_instance, study, series = uids.values()
    count = top.integer("NumberOfFrames") or 1
    if count > MAX_SLICES and sop_class in CT_SOP_CLASSES:
        damage = f"{name} has {count:,} frames; the limit is {MAX_SLICES:,}"
    readable = sop_class in CT_SOP_CLASSES and count <= MAX_SLICES
    per_frame = _frame_attributes(dataset, top, count) if readable else []
    if readable and len(per_frame) != count:
        damage = damage or f"{name} has {count} frames but describes {len(per_frame)}"
    first = per_frame[0] if per_frame else top
    units = _mapped_units(dataset)
    return Header(
        sop_class_uid=sop_class,
        sop_instance_uid=sop_instance,
        series_uid=series,
        study_uid=study,
        frame_of_reference_uid=top.text("FrameOfReferenceUID"),
        transfer_syntax_uid=transfer_syntax,
        identity=Identity(
            patient_id=top.text("PatientID"),
            issuer_of_patient_id=top.text("IssuerOfPatientID"),
            patient_name=top.text("PatientName"),
            patient_birth_date=top.text("PatientBirthDate"),
            patient_sex=top.text("PatientSex"),
            accession_number=top.text("AccessionNumber"),
        ),
        encoded_identity=_encoded_identity(dataset, top),
        study_date=top.text("StudyDate"),
        modality=top.text("Modality").upper(),
        instance_number=top.integer("InstanceNumber"),
        expected_instances=top.integer("NumberOfSeriesRelatedInstances"),
        images_in_acquisition=top.integer("ImagesInAcquisition"),
        lossy=is_lossy(transfer_syntax, top.text("LossyImageCompression")),
        tags=rule_tags(dataset, first),
        pixels=_pixel_format(top),
        frames=tuple(_frame(attributes, units) for attributes in per_frame),
        damage=damage,
    )


def _encoded_identity(dataset: Dataset, top: Attributes) -> dict[str, str]:
    values = {keyword: top.encoded(keyword) or b"" for keyword in MATCHED_TEXT}
    if all(map(is_plain, values.values())):
        return {}
    encoded = {keyword: value.decode("latin_1") for keyword, value in values.items()}
    return {"SpecificCharacterSet": "\\".join(character_set(dataset)), **encoded}


def _frame_attributes(dataset: Dataset, top: Attributes, count: int) -> list[Attributes]:
    shared = top.with_overrides(_macros(dataset))
    for group in items_of(dataset, "SharedFunctionalGroupsSequence")[:1]:
        shared = shared.with_overrides(_macros(group))
    groups = items_of(dataset, "PerFrameFunctionalGroupsSequence")
    return [shared.with_overrides(_macros(group)) for group in groups[: count + 1]] or [shared]


def _macros(group: Dataset) -> list[Dataset]:
    present = set(map(int, group.keys()))
    return [item for tag in _MACRO_TAGS if tag in present for item in (group[tag].value or ())[:1]]


def _mapped_units(dataset: Dataset) -> str:
    """The units of the Real World Value Mapping, where multi-energy maps state theirs; or ""."""
    for holder in (dataset, *items_of(dataset, "SharedFunctionalGroupsSequence")):
        for mapping in items_of(holder, "RealWorldValueMappingSequence"):
            for code in items_of(mapping, "MeasurementUnitsCodeSequence"):
                return Attributes([code], ["latin_1"]).text("CodeValue")
    return ""


def _pixel_format(top: Attributes) -> PixelFormat | None:
    rows, columns, allocated = (top.binary(keyword) for keyword in ("Rows", "Columns", "BitsAllocated"))
    representation = top.binary("PixelRepresentation")
    if not rows or not columns or not allocated or representation is None:
        return None
    stored = top.binary("BitsStored") or allocated
    padding, limit = top.binary("PixelPaddingValue"), top.binary("PixelPaddingRangeLimit")
    return PixelFormat(
        rows=rows,
        columns=columns,
        samples=top.binary("SamplesPerPixel") or 1,
        bits_allocated=allocated,
        bits_stored=stored,
        high_bit=top.binary("HighBit") or stored - 1,
        signed=representation == 1,
        padding=None
        if padding is None
        else (padding & 0xFFFF, (padding if limit is None else limit) & 0xFFFF),
    )


def _position(attributes: Attributes) -> Point | None:
    position = attributes.numbers("ImagePositionPatient", 3)
    return cast(Point, position) if position and max(map(abs, position)) < _FARTHEST_MM else None


def _frame(attributes: Attributes, mapped_units: str) -> Frame:
    thickness = attributes.number("SliceThickness")
    units = attributes.text("RescaleType")
    if units.upper() in _UNSPECIFIED_UNITS:
        units = "US"
    image_type = (attributes.text("FrameType") or attributes.text("ImageType")).upper().split("\\")
    if attributes.text("VolumeBasedCalculationTechnique") not in ("", "NONE", "MIXED"):
        image_type.append(attributes.text("VolumeBasedCalculationTechnique"))
    phase = [attributes.text(keyword) for keyword in _PHASE_TEXT]
    phase += [str(attributes.binary(keyword) or "") for keyword in _PHASE_BINARY]
    acquisition = attributes.binary("FrameAcquisitionNumber")
    return Frame(
        position_lps_mm=_position(attributes),
        orientation=attributes.numbers("ImageOrientationPatient", 6),
        pixel_spacing_mm=attributes.numbers("PixelSpacing", 2),
        thickness_mm=thickness if thickness and 0 < thickness <= _THICKEST_MM else None,
        slope=attributes.number("RescaleSlope"),
        intercept=attributes.number("RescaleIntercept"),
        units=(mapped_units or units) if units in ("", "US") else units,
        image_type=tuple(filter(None, image_type)),
        kernel=attributes.text("ConvolutionKernel"),
        acquisition_number=attributes.integer("AcquisitionNumber") if acquisition is None else acquisition,
        acquisition_time=attributes.text("FrameAcquisitionDateTime")
        or attributes.text("AcquisitionDateTime")
        or attributes.text("AcquisitionDate") + attributes.text("AcquisitionTime")
        or attributes.text("ContentDate") + attributes.text("ContentTime"),
        phase="/".join(phase).rstrip("/"),
        energy_kev=monoenergetic_kev(attributes),
    )
