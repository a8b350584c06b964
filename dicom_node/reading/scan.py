"""Reading the files of a series into a volume in Hounsfield units."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import uid

from dicom_node.reading.errors import ReadError
from dicom_node.reading.headers.files import DicomFile, open_file
from dicom_node.reading.pixels.hounsfield import Hounsfield
from dicom_node.reading.pixels.monoenergetic import bring_to_usual_energy
from dicom_node.reading.pixels.plausibility import (
    corrupt_slices,
    has_wrong_sign,
    lacks_intercept,
    looks_like_hu,
)
from dicom_node.reading.pixels.stack_pixels import read_pixels
from dicom_node.reading.series.assessment import Assessment, Eligibility, assess_series
from dicom_node.reading.series.eligibility import has_unknown_units
from dicom_node.reading.series.notes import left_out_notes, list_reasons, spectral_notes
from dicom_node.reading.series.spans import subtract
from dicom_node.reading.series.stack import Stack
from dicom_node.reading.source import Source, SourceSlice
from dicom_node.runtime import garbage_collection
from pipeline.findings import NotExamined
from pipeline.imaging.volume import Volume


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume
    source: Source
    notes: tuple[str, ...]
    """What every result must state about the input."""
    missing_images: tuple[str, ...]
    """Sentences about the images that did not come, or could not be read."""
    left_out: tuple[NotExamined, ...]
    """Ranges beyond the volume's ends whose images were left out. Inner gaps are in its geometry."""
    undecodable: frozenset[int]
    """The indices of the files whose damage showed only in their pixels."""


class NoScan(ReadError):
    """No volume can be made from the files."""

    def __init__(
        self,
        reason: str,
        source: Source | None = None,
        *,
        skipped: bool = False,
        undecodable: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(reason)
        self.source = source
        """None when not even one header could be read."""
        self.skipped = skipped
        """Whether the series was never meant for analysis."""
        self.undecodable = undecodable
        """The indices of the files whose damage showed only in their pixels."""


@garbage_collection.paused()
def read_scan(files: Iterable[Path | DicomFile]) -> Scan:
    """Read the best stack of a series from its files, in any order. Raises `NoScan` with the reason."""
    opened, unreadable = _open_all(files)
    if not opened:
        raise NoScan(list_reasons(unreadable) or "there are no files")
    if (count := len({file.header.series_uid for file in opened})) > 1:
        raise NoScan(f"the files belong to {count} series, not to one")
    assessment = assess_series([file.header for file in opened])
    if assessment.stack is None:
        raise NoScan(
            str(assessment.reason),
            Source(opened[0].dataset()),
            skipped=assessment.eligibility is Eligibility.SKIPPED,
        )
    return read_assessed(assessment, dict(enumerate(opened)), unreadable)


def read_assessed(
    assessment: Assessment, files: Mapping[int, DicomFile], unreadable: Sequence[str] = ()
) -> Scan:
    """Decode the stack of an assessment, whose slices give the keys of `files`. Raises `NoScan`.

    `unreadable` has the reason for each further file of the series that could not be opened.
    """
    assert assessment.stack is not None
    stack, reasons, undecodable = assessment.stack, list(unreadable), set()

    def note_corrupt(indices: Sequence[int], fault: str) -> None:
        for index in indices:
            undecodable.add(instance := stack.slices[index].instance)
            reasons.append(f"{files[instance].path.name} is corrupt: {fault}")

    hu, failed = read_pixels(stack, files)
    note_corrupt(failed, "its pixels cannot be decoded")
    if len(failed) == len(hu):
        source = Source(files[min(files)].dataset())
        raise NoScan(list_reasons(reasons), source, undecodable=frozenset(undecodable))
    hu, stack = _drop_slices(failed, hu, stack)
    corrupt = corrupt_slices(hu)
    note_corrupt(corrupt, "its picture is nothing like its neighbours'")
    hu, stack = _drop_slices(corrupt, hu, stack)
    source = _source(stack, files)
    if fault := _scale_fault(hu, stack):
        raise NoScan(f"Hounsfield units cannot be known: {fault}", Source(source.dataset))
    conversion_notes = bring_to_usual_energy(hu, stack)

    ends = (stack.z_spans_mm[0][0], stack.z_spans_mm[-1][1])
    half_step = stack.geometry.spacing_zyx_mm[0] / 2
    beyond = [span for span in subtract(assessment.axial_z_mm, [ends]) if span[1] - span[0] > half_step]
    return Scan(
        Volume(hu, stack.geometry),
        source,
        (*spectral_notes(stack), *conversion_notes, *assessment.notes),
        (*assessment.missing_images, *left_out_notes(reasons)),
        tuple(NotExamined(span, "images left out of the series") for span in beyond),
        frozenset(undecodable),
    )


def _scale_fault(hu: Hounsfield, stack: Stack) -> str | None:
    if any(has_unknown_units(slice_.frame) for slice_ in stack.slices) and not looks_like_hu(hu):
        return "the image is derived, its Rescale Type is unspecified, and its values are not those of CT"
    if has_wrong_sign(hu):
        return "much of the scan reads as metal, so Pixel Representation or the rescale must be wrong"
    if lacks_intercept(hu):
        return "air reads about 0, so Rescale Intercept must be wrong"
    return None


def _open_all(files: Iterable[Path | DicomFile]) -> tuple[list[DicomFile], list[str]]:
    opened, unreadable = [], []
    for file in files:
        if isinstance(file, DicomFile):
            opened.append(file)
            continue
        try:
            opened.append(open_file(file))
        except ReadError as error:
            unreadable.append(str(error))
        except FileNotFoundError:
            unreadable.append(f"{file.name} does not exist")
    return opened, unreadable


def _drop_slices(indices: Sequence[int], hu: Hounsfield, stack: Stack) -> tuple[Hounsfield, Stack]:
    """Remove slices from the stack and from `hu`, in place because a copy would double the memory."""
    if not indices:
        return hu, stack
    kept = sorted(set(range(len(hu))) - set(indices))
    for to, index in enumerate(kept):
        hu[to] = hu[index]
    return hu[: len(kept)], Stack(tuple(stack.slices[index] for index in kept), stack.reference)


def _source(stack: Stack, files: Mapping[int, DicomFile]) -> Source:
    slices = tuple(
        SourceSlice(
            slice_.header,
            None if slice_.header.sop_class_uid == uid.CTImageStorage else slice_.frame_index + 1,
            (slice_.frame.slope or 1.0, slice_.frame.intercept or 0.0),
        )
        for slice_ in stack.slices
    )
    return Source(files[stack.slices[0].instance].dataset(), slices)
