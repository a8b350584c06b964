"""From a point that a reader has clicked to a lesion, outlined by the level set of stage 7."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipeline.anatomy import Anatomy, find_anatomy
from pipeline.anatomy.vertebra_labels import label_points
from pipeline.findings import Lesion
from pipeline.imaging.geometry import Floats, Point, rounded_point
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.measurement import measure
from pipeline.lesions.place import place_lesion
from pipeline.lesions.source_outline import nearest_inside, onto_source
from pipeline.stages.density import Density, measure_density
from pipeline.stages.fragments import FragmentParameters
from pipeline.stages.level_set import outline_lesion


class NoOutline(ValueError):
    """What a reader asked for gives no outline, or the same one. The message is shown to the reader."""


@dataclass(frozen=True)
class ClickParameters:
    slack_mm: float = 3
    """How far a click may miss the lesion, or the spine."""
    furthest_mm: float = 22
    """How far from the click the seed may reach: from the middle of an ivory vertebra, to its cortex."""
    shares: tuple[float, ...] = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4)
    """The seed is the bone around the click that keeps one of these shares of its rise over normal: the one
    at which the seed grows least, which is at the lesion's edge and before it leaks into other dense bone."""
    least_rise_hu: float = 40
    """Bone that is no denser than this over normal has no edge to find."""


@dataclass(frozen=True, eq=False)
class ClickableScan:
    """A scan that is ready for clicks."""

    volume: Volume
    anatomy: Anatomy
    density: Density

    @classmethod
    def on(cls, volume: Volume) -> "ClickableScan":
        """Find the scan's spine. Raises `NoSpine`."""
        anatomy = find_anatomy(volume)
        # A reader may also point at spine that the cascade left out.
        return cls(volume, anatomy, replace(measure_density(anatomy), searched=anatomy.mask))

    def lesion_at(
        self,
        point_lps_mm: Point,
        candidates: Sequence[Lesion] = (),
        parameters: ClickParameters = ClickParameters(),
    ) -> Lesion:
        """The lesion under a click. Raises `NoOutline`.

        If one of the hidden `candidates` lies there, it is that one, with its number and score.
        """
        at = self.volume.geometry.to_index(point_lps_mm)
        if under := [each for each in candidates if each.outline.holds(at)]:
            return max(under, key=lambda each: each.score)
        seed = self._seed(point_lps_mm, parameters)
        detection = outline_lesion(self.density, seed, FragmentParameters().level_set)
        return self.measured(onto_source(self.volume, self.density.grid, detection)[0])

    def measured(self, outline: Outline, before: Lesion | None = None) -> Lesion:
        """The lesion that an outline stands for: `before` with that outline, and no `change`.

        Without `before` it is a new one, with number 0 and a score of NaN.
        """
        geometry = self.volume.geometry
        points = outline.points_lps_mm(geometry)
        centre = rounded_point(nearest_inside(outline, geometry, points.mean(axis=0)))
        measurements, (place, vertebra) = measure(self.volume, outline), place_lesion(self.anatomy, points)
        if before is None:
            return Lesion(0, math.nan, centre, outline, measurements, place, vertebra)
        if before.is_whole_vertebra:
            place, vertebra = before.place, before.vertebra_index
        elif vertebra == before.vertebra_index:
            # Another series, the prior or the reader may have named this vertebra.
            place = replace(place, level=before.place.level, region=before.place.region)
        located = replace(before, centre_lps_mm=centre, place=place, vertebra_index=vertebra)
        return replace(located, outline=outline, measurements=measurements, change=None)

    def vertebrae_at(self, points_lps_mm: Floats) -> NDArray[np.intp]:
        """Which vertebra each of (n, 3) points lies in, or -1 outside the spine. The sacrum counts as one."""
        anatomy = self.anatomy
        index = anatomy.grid.geometry.to_index(points_lps_mm)
        vertebra = label_points(anatomy, index).vertebra
        vertebra[vertebra < anatomy.sacral_vertebrae] = 0
        on_grid = np.all((index > -1) & (index < anatomy.mask.shape), axis=1)
        return np.where(on_grid & anatomy.look_up(anatomy.mask, index), vertebra, -1)

    def _seed(self, point_lps_mm: Point, parameters: ClickParameters) -> Outline:
        """Where the level set starts. It moves only a few millimetres, so this is near the lesion's edge."""
        density, geometry = self.density, self.density.grid.geometry
        at, spacing_mm = geometry.to_index(point_lps_mm), np.array(geometry.spacing_zyx_mm)
        reach = parameters.furthest_mm / spacing_mm
        low, high = np.clip([np.floor(at - reach), np.ceil(at + reach) + 1], 0, density.hu.shape).astype(int)
        box = tuple(map(slice, low, high))
        voxels = np.moveaxis(np.indices(high - low), 0, -1) + low
        away_mm = np.linalg.norm((voxels - at) * spacing_mm, axis=-1)
        spine = density.searched[box] & (away_mm <= parameters.furthest_mm)
        seed = spine & (away_mm <= max(parameters.slack_mm, *spacing_mm))
        if not seed.any():
            raise NoOutline("that point is not in the spine that was found: click on a vertebra")
        hu = density.hu[box]
        seed &= hu >= np.median(hu[seed])
        clicked_hu, normal_hu = hu[seed].mean(), density.normal_hu[box][seed].mean()
        if clicked_hu - normal_hu <= parameters.least_rise_hu:
            raise NoOutline(
                f"nothing dense lies there: {clicked_hu:.0f} HU, where normal bone has {normal_hu:.0f} HU. "
                "Click inside the lesion, or draw it"
            )
        vertebrae = self.vertebrae_at(geometry.to_lps(voxels[spine]))
        spine[spine] = vertebrae == np.bincount(vertebrae[seed[spine]]).argmax()
        levels_hu = normal_hu + np.multiply(parameters.shares, clicked_hu - normal_hu)
        seeds = [ndimage.binary_propagation(seed, mask=spine & (hu > level)) for level in levels_hu]
        seed = seeds[np.diff(np.log([each.sum() for each in seeds]))[1:].argmin() + 1]
        return Outline.around(seed, tuple(low.tolist()))
