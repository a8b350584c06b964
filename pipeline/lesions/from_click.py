"""From a point that a reader has clicked, or from any outline, to a measured lesion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pipeline.anatomy import Anatomy, find_anatomy
from pipeline.anatomy.vertebra_labels import label_points
from pipeline.findings import Lesion
from pipeline.imaging.geometry import Floats, Point, rounded_point
from pipeline.imaging.source_voxels import sample_on_source
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.click_extent import extent
from pipeline.lesions.click_surroundings import NoOutline, surroundings_of, vertebrae_of
from pipeline.lesions.measurement import measure
from pipeline.lesions.place import place_lesion
from pipeline.lesions.source_outline import nearest_inside
from pipeline.stages.density import Density, measure_density

__all__ = ["ClickableScan", "NoOutline"]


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
        return cls(volume, anatomy, measure_density(anatomy))

    def lesion_at(self, point_lps_mm: Point, candidates: Sequence[Lesion] = ()) -> Lesion:
        """The lesion under a click. Raises `NoOutline`.

        If one of the hidden `candidates` lies there, it is that one, with its number and score. It is
        outlined afresh where it can be, since a candidate's own outline is often that of a fragment.
        """
        at = self.volume.geometry.to_index(point_lps_mm)
        under = (each for each in candidates if each.outline.holds(at))
        candidate = max(under, key=lambda each: each.score, default=None)
        try:
            return self.measured(self._outline_at(point_lps_mm), candidate)
        except NoOutline:
            if candidate is None:
                raise
            return candidate

    def _outline_at(self, point_lps_mm: Point) -> Outline:
        grid = self.anatomy.grid.geometry
        around = surroundings_of(self.anatomy, self.density, grid.to_index(point_lps_mm))
        box, inside = sample_on_source(self.volume, grid, extent(around), around.corner_zyx, outside=-1)
        if not (inside > 0).any():
            raise NoOutline("what is dense there is too small to outline: draw it")
        z, y, x = (side.start for side in box)
        return Outline.around(inside > 0, (z, y, x))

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
        vertebra = vertebrae_of(anatomy, label_points(anatomy, index))
        on_grid = np.all((index > -1) & (index < anatomy.mask.shape), axis=1)
        return np.where(on_grid & anatomy.look_up(anatomy.mask, index), vertebra, -1)
