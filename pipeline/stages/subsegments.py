"""Stage 3: cut each axial section into pieces of even density, by a watershed on density differences."""

from dataclasses import dataclass

import numpy as np
from skimage.segmentation import watershed

from pipeline.imaging.filters import dilate, erode, smooth
from pipeline.imaging.geometry import Floats
from pipeline.imaging.threads import in_threads
from pipeline.imaging.volume import Outline
from pipeline.stages.density import Density
from pipeline.stages.graphs import Contacts, Indices, RegionLabels


@dataclass(frozen=True)
class SubsegmentParameters:
    smoothing_mm: float = 0.8
    """Enough that noise does not split a section into specks, while a 5 mm spot keeps its own piece."""


@dataclass(frozen=True, eq=False)
class Pieces:
    """Arrays are indexed by label; 0 is whatever is not searched."""

    labels: RegionLabels
    pixels: Indices
    mean_hu: Floats
    normal_hu: Floats
    contacts: Contacts
    """The pieces that touch within a section."""

    def mean_of(self, image: np.ndarray) -> Floats:
        return _means(self.labels, image, self.pixels)


def split_sections(density: Density, parameters: SubsegmentParameters = SubsegmentParameters()) -> Pieces:
    labels = np.zeros(density.hu.shape, dtype=np.int32)

    def split(z: int) -> None:
        hu = smooth(density.hu[z : z + 1], density.grid.voxels(0, parameters.smoothing_mm))
        section = Outline.around(density.searched[z : z + 1])
        difference, searched = (dilate(hu, 1) - erode(hu, 1))[section.box][0], section.mask[0]
        labels[z][section.box[1:]] = watershed(np.where(searched, difference, np.inf), mask=searched)

    in_threads(split, np.flatnonzero(density.searched.any(axis=(1, 2))).tolist())
    counts = labels.max(axis=(1, 2))
    np.add(labels, (counts.cumsum() - counts)[:, None, None], out=labels, where=labels > 0)
    pixels = np.bincount(labels[labels > 0], minlength=counts.sum() + 1)
    mean_hu, normal_hu = (_means(labels, image, pixels) for image in (density.hu, density.normal_hu))
    return Pieces(labels, pixels, mean_hu, normal_hu, Contacts.between(labels, axes=(1, 2)))


def _means(labels: RegionLabels, image: np.ndarray, pixels: Indices) -> Floats:
    inside = labels > 0
    return np.bincount(labels[inside], image[inside], len(pixels)) / np.maximum(pixels, 1)
