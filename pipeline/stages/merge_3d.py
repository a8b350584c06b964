"""Stage 6: join the 2D detections of neighbouring sections into 3D ones, again by a graph cut."""

from dataclasses import dataclass

import numpy as np

from pipeline.imaging.grid import Grid
from pipeline.imaging.volume import Outline
from pipeline.stages.graphs import Contacts, climb, cut, join
from pipeline.stages.merge_2d import Detections2D

# A sphere 5 mm across. Healthy marrow is full of smaller dense dots.
SMALLEST_ML = 0.06


@dataclass(frozen=True)
class Merge3DParameters:
    least_overlap: float = 0.45
    """As a share of the larger detection, because a spot lies wholly over the endplate next to it."""
    threshold: float = 0.45
    """A 2D detection belongs to a focus if it has this share of the peak's rise over normal bone."""
    smoothness: float = 0.2
    saddle: float = 0.85
    """Two foci are one when the sections between them stay above this share of the higher."""


def join_sections(
    detections: Detections2D, grid: Grid, parameters: Merge3DParameters = Merge3DParameters()
) -> list[Outline]:
    """The 3D detections, on the grid."""
    contacts = Contacts.between(detections.labels, axes=(0,))
    larger = np.maximum(detections.pixels[contacts.a], detections.pixels[contacts.b])
    contacts = contacts.where(contacts.faces >= parameters.least_overlap * larger)
    a, b = contacts.a, contacts.b

    height_hu = np.maximum(detections.height_hu, 1)
    summit = climb(height_hu, contacts)
    evidence = np.clip(2 * (height_hu / height_hu[summit] - parameters.threshold), -1, 1) * detections.pixels
    similarity = np.minimum(height_hu[a], height_hu[b]) / np.maximum(height_hu[a], height_hu[b])
    keep = cut(evidence, contacts, parameters.smoothness * contacts.faces * similarity**2)
    keep[0] = False

    saddle = np.minimum(height_hu[a], height_hu[b]) / np.maximum(height_hu[summit[a]], height_hu[summit[b]])
    detection = join(keep, contacts.where((summit[a] == summit[b]) | (saddle > parameters.saddle)), keep)
    volume_ml = np.bincount(detection, detections.pixels) * grid.geometry.voxel_ml[0]
    detection[volume_ml[detection] < SMALLEST_ML] = 0
    voxels = np.flatnonzero(detections.labels > 0)
    labels = detection[detections.labels.take(voxels)]
    indices_zyx = np.transpose(np.unravel_index(voxels[labels.argsort()], detections.labels.shape))
    parts = np.split(indices_zyx, np.bincount(labels).cumsum())
    return [Outline.from_indices(part) for part in parts[1:] if len(part)]
