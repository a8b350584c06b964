"""Studies of the phantom, whose outlines a reader can mend. The test says what the analysis finds in them."""

from dataclasses import replace

import numpy as np

from pipeline.findings import Findings
from pipeline.imaging.volume import Outline, Volume
from pipeline.lesions.from_click import ClickableScan
from pipeline.simulation.phantom import make_phantom
from tests.marked_study import MARROW_HU, VERTEBRA_ML, MarkedStudy
from tests.tiny_ct import write_series

PHANTOM = make_phantom(vertebrae=3, slice_mm=4)
T12, L1, L2 = sorted(
    (
        lesion.outline.points_lps_mm(PHANTOM.volume.geometry).mean(axis=0).tolist()
        for lesion in PHANTOM.lesions
    ),
    key=lambda centre: -centre[2],
)
"""The centres of its three lesions, one in each vertebra."""
REPORTED, CANDIDATE, MISSED = 0.9, 0.2, 0


class PhantomStudy(MarkedStudy):
    scores = (REPORTED, REPORTED, MISSED)
    """What the next analysis makes of the lesions, from head to feet."""
    are_diffuse = False

    def write(self, slices=slice(None), **attributes):
        """A series of some of the phantom's slices, from feet to head. It is not sent yet."""
        volume, number = PHANTOM.volume, len(self._found) + 1
        geometry = replace(volume.geometry, positions_lps_mm=volume.geometry.positions_lps_mm[slices])
        self._found[number] = None
        attributes = {"SeriesNumber": number, **self._study, **attributes}
        return write_series(Volume(volume.hu[slices], geometry), self._folder / f"ct-{number}", **attributes)

    def analysed(self, *scores, **attributes):
        self.scores = scores or self.scores
        self.send(self.write(**attributes).files)
        self.work()
        return self

    def _findings(self, scan):
        clickable, geometry = ClickableScan.on(scan.volume), scan.volume.geometry
        anatomy, lesions = clickable.anatomy, []
        truths = (lesion.outline.points_lps_mm(PHANTOM.volume.geometry) for lesion in PHANTOM.lesions)
        for points, score in zip(sorted(truths, key=lambda each: -each[0, 2]), self.scores, strict=True):
            away_mm = np.abs(points[:, 2, None] - geometry.heights_mm).min(axis=1)
            if score and (away_mm < 0.1).any():
                outline = Outline.from_indices(np.rint(geometry.to_index(points[away_mm < 0.1])).astype(int))
                lesion = replace(clickable.measured(outline), diffuse=self.are_diffuse)
                lesions.append(replace(lesion, number=len(lesions) + 1, score=score))
        sections = np.flatnonzero(anatomy.coverage.examined)
        canal_lps_mm = anatomy.grid.geometry.to_lps(np.c_[sections, anatomy.canal_yx[sections]])
        return Findings(
            0.5,
            "test-1",
            examined_z_mm=anatomy.coverage.examined_z_mm,
            lesions=tuple(lesions),
            vertebrae=tuple(
                replace(each, marrow_hu=MARROW_HU, volume_ml=VERTEBRA_ML) for each in anatomy.vertebrae
            ),
            canal_lps_mm=tuple(map(tuple, canal_lps_mm.tolist())),
            geometry=geometry,
        )
