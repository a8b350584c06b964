"""The Segmentation: one binary segment for each lesion, on the source's own slices."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results import wording
from dicom_node.results.dicom import concepts
from dicom_node.results.dicom.contours import slices_of
from dicom_node.results.dicom.series import ALGORITHM, ResultSeries, source_series
from dicom_node.results.document.uids import uid_from
from dicom_node.results.elements import decimal_strings, item_of, joined, unvalidated_element
from dicom_node.results.pictures.canvas import lesion_colour
from dicom_node.results.result import Result
from dicom_node.results.source_images import SourceImages
from dicom_node.results.wording import algorithm_version, long_string, long_text
from pipeline.imaging.geometry import Geometry
from pipeline.imaging.volume import Outline
from pipeline.study.lesions import StudyLesion

_DERIVATION = hd.sr.CodedConcept.from_code(codes.DCM.SegmentationImageDerivation)
_PURPOSE = hd.sr.CodedConcept.from_code(codes.DCM.SourceImageForImageProcessingOperation)
_AS_DERIVATION = item_of(DerivationCodeSequence=[_DERIVATION])
_AS_SOURCE = item_of(PurposeOfReferenceCodeSequence=[_PURPOSE], SpatialLocationsPreserved="YES")


def build_segmentation(result: Result, series_index: int, name: str) -> Dataset:
    """Build a series' SEG. With no lesion it has one empty segment, so that it can replace an earlier SEG.

    highdicom writes all but the frames. It would need a dense array of every slice for each segment that
    may overlap another, and takes no more than one multi-frame source.
    """
    series = ResultSeries(result, ObjectKind.SEG, series_index)
    images, lesions = result.images[series_index], result.lesions_on(series_index)
    algorithm = hd.AlgorithmIdentificationSequence(
        name=ALGORITHM, version=algorithm_version(result), family=codes.DCM.ArtificialIntelligence
    )
    segments = [_segment(result, number, lesion, algorithm) for number, lesion in enumerate(lesions, 1)] or [
        _empty_segment(result, algorithm)
    ]
    built = hd.seg.Segmentation(
        source_images=[_with_dummy_geometry(series.placeholder_source(images))],
        pixel_array=np.ones((1, 1, 1), np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=segments,
        content_label="REVISED" if result.revision else "LESIONS",
        content_description=wording.stamp(result),
        **series.next_arguments(name),
    )
    dataset = series.finish(built)
    dataset.ImageComments = long_text(wording.headline(result))
    dataset.BodyPartExamined = "SPINE"
    frame_of_reference = images.header.text("FrameOfReferenceUID")
    dataset.add(unvalidated_element("FrameOfReferenceUID", frame_of_reference or uid_from(images.series_uid)))
    dataset.ReferencedSeriesSequence = [source_series(images)]
    del dataset.SourceImageSequence
    for item in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        item.DimensionOrganizationUID = uid_from("dimensions", dataset.SOPInstanceUID)
    # PS3.3 C.8.20.2.2: lossy if any source was.
    dataset.LossyImageCompression = "01" if any(image.lossy for image in images.objects) else "00"
    blank = Outline((len(images.volume.hu) // 2, 0, 0), np.zeros((1, 1, 1), bool))
    _add_frames(dataset, images, [lesion.outline for lesion in lesions] or [blank])
    return dataset


def _segment(
    result: Result, number: int, lesion: StudyLesion, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    segment = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=long_string(wording.lesion_label(lesion)),
        segmented_property_category=concepts.CATEGORY,
        segmented_property_type=concepts.FINDING,
        algorithm_type="SEMIAUTOMATIC" if result.sign_off else "AUTOMATIC",
        algorithm_identification=algorithm,
        tracking_id=wording.lesion_name(lesion),
        tracking_uid=result.tracking_uid(lesion),
        anatomic_regions=[concepts.vertebra(lesion.place)],
        display_color=hd.color.CIELabColor.from_rgb(*lesion_colour(lesion)),
    )
    segment.SegmentDescription = wording.lesion_sentence(result, lesion)
    return segment


def _empty_segment(
    result: Result, algorithm: hd.AlgorithmIdentificationSequence
) -> hd.seg.SegmentDescription:
    said = "none on this series" if result.lesions else wording.brief(result.findings)
    return hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=f"Empty. REVISED: {said}",
        segmented_property_category=concepts.CATEGORY,
        segmented_property_type=concepts.FINDING,
        algorithm_type="AUTOMATIC",
        algorithm_identification=algorithm,
    )


def _with_dummy_geometry(image: Dataset) -> Dataset:
    image.Rows = image.Columns = image.SliceThickness = 1
    image.PixelSpacing = [1, 1]
    image.ImagePositionPatient = [0, 0, 0]
    image.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    image.FrameOfReferenceUID = "2.25.1"
    return image


def _add_frames(dataset: Dataset, images: SourceImages, outlines: Sequence[Outline]) -> None:
    geometry = images.volume.geometry
    _, rows, columns = images.volume.hu.shape
    frames = [
        (number, outline, z)
        for number, outline in enumerate(outlines, 1)
        for z in slices_of(outline) or outline.corner_zyx[:1]
    ]
    # Frames follow one another without padding (PS3.5 8.1.1), so one may start in the middle of a byte.
    bits = np.zeros((len(frames) * rows * columns + 15) // 16 * 2, np.uint8)
    for index, (_, outline, z) in enumerate(frames):
        ys, xs = np.nonzero(outline.mask[z - outline.corner_zyx[0]])
        at = (index * rows + ys + outline.corner_zyx[1]) * columns + xs + outline.corner_zyx[2]
        np.bitwise_or.at(bits, at >> 3, (1 << (at & 7)).astype(np.uint8))

    slices = sorted({z for _, _, z in frames})
    of_slice = {z: (rank, _slice_groups(images, geometry, z)) for rank, z in enumerate(slices, 1)}
    dataset.PerFrameFunctionalGroupsSequence = [_frame(number, *of_slice[z]) for number, _, z in frames]
    dataset.SharedFunctionalGroupsSequence = [_shared_groups(geometry)]
    dataset.Rows, dataset.Columns, dataset.NumberOfFrames = rows, columns, len(frames)
    dataset.add_new("PixelData", "OB", bits.tobytes())
    dataset.SegmentsOverlap = "YES" if _overlap(outlines, images.volume.hu.shape) else "NO"


def _overlap(outlines: Sequence[Outline], shape: tuple[int, ...]) -> bool:
    voxels = np.sort(
        np.concatenate([np.ravel_multi_index(tuple(each.indices_zyx.T), shape) for each in outlines])
    )
    return bool(np.any(voxels[1:] == voxels[:-1]))


def _shared_groups(geometry: Geometry) -> Dataset:
    _, row_mm, column_mm = geometry.spacing_zyx_mm
    measures = item_of(
        PixelSpacing=decimal_strings([row_mm, column_mm]),
        SliceThickness=decimal_strings([geometry.thickness_mm]),
    )
    # Viewers rebuild a regular grid from Spacing Between Slices, so it is given only if the slices fit one.
    heights = geometry.heights_mm - geometry.heights_mm[0]
    counts = np.r_[0, np.cumsum(np.maximum(1, np.rint(geometry.steps_mm / geometry.spacing_zyx_mm[0])))]
    step_mm = heights[-1] / counts[-1] if counts[-1] else geometry.thickness_mm
    if np.abs(heights - counts * step_mm).max() < 0.1 * step_mm:
        measures.SpacingBetweenSlices = decimal_strings([step_mm])
    cosines = np.r_[geometry.column_step_lps_mm / column_mm, geometry.row_step_lps_mm / row_mm]
    return item_of(
        PixelMeasuresSequence=[measures],
        PlaneOrientationSequence=[item_of(ImageOrientationPatient=decimal_strings(cosines))],
    )


def _slice_groups(images: SourceImages, geometry: Geometry, z: int) -> Dataset:
    source = joined(images[z].reference(), _AS_SOURCE)
    return item_of(
        DerivationImageSequence=[joined(item_of(SourceImageSequence=[source]), _AS_DERIVATION)],
        PlanePositionSequence=[item_of(ImagePositionPatient=decimal_strings(geometry.positions_lps_mm[z]))],
    )


def _frame(segment_number: int, position_rank: int, slice_groups: Dataset) -> Dataset:
    own = item_of(
        FrameContentSequence=[item_of(DimensionIndexValues=[segment_number, position_rank])],
        SegmentIdentificationSequence=[item_of(ReferencedSegmentNumber=segment_number)],
    )
    return joined(slice_groups, own)
