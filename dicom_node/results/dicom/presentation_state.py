"""The Grayscale Softcopy Presentation State, which outlines the lesions on the original slices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import highdicom as hd
import numpy as np
from pydicom import Dataset

from dicom_node.config.object_kinds import ObjectKind
from dicom_node.results import wording
from dicom_node.results.dicom.contours import lines_on, slices_of
from dicom_node.results.dicom.series import ResultSeries
from dicom_node.results.elements import item_of, raw_element
from dicom_node.results.pictures.canvas import AMBER
from dicom_node.results.pictures.reformats import WINDOW_HU
from dicom_node.results.result import Result
from dicom_node.results.result_file import file_name
from dicom_node.results.source_images import SourceImages
from dicom_node.results.wording.text import listed
from pipeline.imaging.geometry import Floats
from pipeline.study.lesions import StudyLesion

_LAYER = "LESIONS"


def build_presentation_states(result: Result, series_indices: Sequence[int]) -> Iterator[tuple[str, Dataset]]:
    """Yield a file name and a state for each rescale of each series' marked slices. A state has only one."""
    names = (file_name("gsps", number) for number in count(1))
    for series_index in series_indices:
        series, images = ResultSeries(result, ObjectKind.GSPS, series_index), result.images[series_index]
        lesions_by_slice: dict[int, list[StudyLesion]] = defaultdict(list)
        for lesion in result.lesions_on(series_index):
            for z in slices_of(lesion.outline):
                lesions_by_slice[z].append(lesion)
        groups = _slices_by_rescale(images)
        for slices in [each for each in groups if lesions_by_slice.keys() & each] or groups[:1]:
            name = next(names)
            yield name, _state(result, series, images, name, slices, lesions_by_slice)


def _slices_by_rescale(images: SourceImages) -> list[list[int]]:
    groups = defaultdict(list)
    for z, each in enumerate(images.source.slices):
        groups[each.rescale].append(z)
    return list(groups.values())


def _state(
    result: Result,
    series: ResultSeries,
    images: SourceImages,
    name: str,
    slices: Sequence[int],
    lesions_by_slice: dict[int, list[StudyLesion]],
) -> Dataset:
    image, rescale = series.placeholder_source(images), images.source.slices[slices[0]].rescale
    _, image.Rows, image.Columns = images.volume.hu.shape
    image.SamplesPerPixel = 1
    low, high = WINDOW_HU
    built = hd.pr.GrayscaleSoftcopyPresentationState(
        referenced_images=[image],
        content_label="REVISED" if result.revision else "LESIONS",
        content_description=wording.stamp(result),
        graphic_layers=[hd.pr.GraphicLayer(_LAYER, 1, display_color=hd.color.CIELabColor.from_rgb(*AMBER))],
        modality_lut_transformation=hd.ModalityLUTTransformation(rescale[1], rescale[0], "HU"),
        voi_lut_transformations=[hd.pr.SoftcopyVOILUTTransformation((low + high) / 2, float(high - low))],
        **series.next_arguments(name),
    )
    state = series.finish(built)
    state.BodyPartExamined = "SPINE"
    state.ReferencedSeriesSequence[0].ReferencedImageSequence = _references(images, slices)
    area = state.DisplayedAreaSelectionSequence[0]
    del area.PixelOriginInterpretation, area.PresentationPixelAspectRatio
    area.PresentationPixelSpacing = [f"{size:.6g}" for size in images.volume.geometry.spacing_zyx_mm[1:]]
    state.GraphicAnnotationSequence = [
        _banner(result),
        *(_annotation(result, z, lesions_by_slice[z]) for z in slices if z in lesions_by_slice),
    ]
    return state


def _references(images: SourceImages, slices: Sequence[int]) -> list[Dataset]:
    """One Referenced Image Sequence item for each instance, listing its frames if it has any."""
    by_object = defaultdict(list)
    for z in slices:
        by_object[images[z].sop_instance_uid].append(images[z])
    items = []
    for frames in by_object.values():
        items.append(frames[0].reference())
        if frames[0].frame_number:
            items[-1].ReferencedFrameNumber = [frame.frame_number for frame in frames]
    return items


def _banner(result: Result) -> Dataset:
    """A text annotation that refers to no image, and so is shown on all of them (PS3.3 C.10.5)."""
    banner = Dataset()
    banner.GraphicLayer = _LAYER
    banner.TextObjectSequence = [
        hd.pr.TextObject(wording.stamp(result), "DISPLAY", bounding_box=(0.1, 0.94, 0.9, 0.99))
    ]
    return banner


def _annotation(result: Result, z: int, lesions: Sequence[StudyLesion]) -> Dataset:
    graphics, texts = [], []
    for lesion in lesions:
        lines = lines_on(lesion, z)
        graphics += [
            _polyline(line, wording.lesion_name(lesion), result.tracking_uid(lesion)) for line in lines
        ]
        x, y = np.concatenate(lines).max(axis=0).tolist()
        label = listed(lesion.place.level, "diffuse", between=" ") if lesion.diffuse else str(lesion.number)
        if lesion.change:
            label += f" {wording.change_word(lesion.change.kind)}"
        texts.append(hd.pr.TextObject(label, "PIXEL", anchor_point=(x, y), anchor_point_visible=False))
    return item_of(
        GraphicLayer=_LAYER,
        ReferencedImageSequence=[result.images_of(lesions[0])[z].reference()],
        GraphicObjectSequence=graphics,
        TextObjectSequence=texts,
    )


def _polyline(points: Floats, tracking_id: str, tracking_uid: str) -> Dataset:
    """As highdicom's `GraphicObject`, which has pydicom check every coordinate in turn."""
    graphic = item_of(
        GraphicAnnotationUnits="PIXEL",
        GraphicDimensions=2,
        NumberOfGraphicPoints=len(points),
        GraphicType="POLYLINE",
        GraphicFilled="N",
        TrackingID=tracking_id,
        TrackingUID=tracking_uid,
    )
    graphic["GraphicData"] = raw_element("GraphicData", "FL", points.astype("<f4").tobytes())
    return graphic
