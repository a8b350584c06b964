"""How each named segment of a mask or a DICOM SEG counts."""

from collections.abc import Sequence
from dataclasses import dataclass

from dicom_node.datasets.labels.outlines import reason_off_bone
from dicom_node.datasets.labels.vocabulary import Kind, Vocabulary, is_unnamed, unclear
from dicom_node.datasets.problems import DatasetError, Problems
from pipeline.imaging.volume import Outline, Volume

# "Anatomical Structure" in CID 7150, under its present and its earlier codes.
ANATOMY_CODES = frozenset({"91723000", "123037004", "T-D000A", "T-D0005"})
# A tool codes a segment as anatomy when its name is picked from a list, even for a lesion in that bone. Few
# lesions are larger than this, and few whole bones of the trunk are smaller.
_SMALLEST_BONE_ML = 10


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    outline: Outline
    coded_as_anatomy: bool = False


def segment_kinds(segments: Sequence[Segment], volume: Volume, vocabulary: Vocabulary) -> list[Kind]:
    """Raises `DatasetError`, which names each unclear segment."""
    problems, kinds = Problems(), []
    for segment in segments:
        with problems.collect():
            kinds.append(_kind(segment, volume, vocabulary))
    problems.raise_if_any()
    if kinds and all(kind is Kind.ANATOMY for kind in kinds):
        raise DatasetError("its segments are all anatomy; none is a lesion")
    return kinds


def _kind(segment: Segment, volume: Volume, vocabulary: Vocabulary) -> Kind:
    if kind := vocabulary.kind(segment.name):
        return kind
    if not segment.coded_as_anatomy:
        if is_unnamed(segment.name):
            return Kind.LESION
    elif segment.outline.volume_ml(volume.geometry) >= _SMALLEST_BONE_ML or reason_off_bone(
        segment.outline, volume
    ):
        return Kind.ANATOMY
    raise unclear("the segment", segment.name)
