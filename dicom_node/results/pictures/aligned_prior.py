"""The prior as it would lie in this scan, vertebra by vertebra, and the difference between the two."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicom_node.results.document.prior_spine import PriorSpine
from dicom_node.results.document.result_document import ResultDocument
from dicom_node.results.pictures.canvas import BLUE, PINK
from dicom_node.results.pictures.reformats import grey, sample
from pipeline.findings import Findings, Registration
from pipeline.imaging.geometry import Floats, Point
from pipeline.imaging.volume import AIR_HU, FloatImage, Mask, Volume

# From where a difference starts to show, beyond noise and the enhancement of marrow, to its full colour.
DIFFERENCE_HU = (50, 250)
# Fat and gas move about, and what is not kept of the prior looks like air. Neither is coloured.
_LEAST_TISSUE_HU = -20
_BACKDROP_BRIGHTNESS = 0.45
# In steps from the canal to the centre of the body, whose front lies at about 0.7.
_FADING_REACH, _FADED_STRENGTH = (0.8, 1.0), 0.15
_BODY_WIDTH_OVER_DEPTH = 1.4


@dataclass(frozen=True, eq=False)
class AlignedPrior:
    """Each point takes the registration of the nearest vertebra or mark, as one holds only near its bone."""

    anchors_lps_mm: Floats
    registrations: tuple[Registration | None, ...]
    findings: Findings
    spines: tuple[PriorSpine | None, ...]

    @classmethod
    def of(cls, document: ResultDocument, series_index: int) -> "AlignedPrior":
        assert document.prior
        findings = document.series[series_index].findings
        anchors: list[tuple[Point, Registration | None]] = []
        if findings.comparison:
            centres = (vertebra.centre_lps_mm for vertebra in findings.vertebrae)
            anchors += zip(centres, findings.comparison.registrations, strict=False)
            anchors += [(each.centre_lps_mm, each.registration) for each in findings.comparison.resolved]
        # A lesion in a spinous process may be nearer to the body of the vertebra below.
        anchors += [
            (seen.centre_lps_mm, seen.change.registration)
            for mark in (*document.proposals, *document.added)
            for seen in mark.on_series(series_index)
            if seen.change and seen.change.registration
        ]
        points = np.reshape([point for point, _ in anchors], (-1, 3))
        return cls(
            points, tuple(registration for _, registration in anchors), findings, document.prior.spines
        )

    def hu(self, points_lps_mm: Floats) -> FloatImage:
        """The prior's HU at (..., 3) points of this scan. What it does not show is air."""
        hu = np.full(points_lps_mm.shape[:-1], AIR_HU, np.float32)
        for own, registration, prior in self._parts(points_lps_mm):
            there = registration.to_prior(points_lps_mm[own])
            hu[own] = sample(prior, there, prior.geometry.to_index(there))
        return hu

    def _difference_hu(self, volume: Volume, points_lps_mm: Floats) -> FloatImage:
        """Now less then, at matched resolution. NaN where the prior shows nothing."""
        # Imported here, so that the console loads the comparison's libraries only for a compared result.
        from pipeline.comparison import then_and_now

        difference = np.full(points_lps_mm.shape[:-1], np.nan, np.float32)
        for own, registration, prior in self._parts(points_lps_mm):
            then, now = then_and_now(volume, prior, registration, points_lps_mm[own])
            is_tissue = np.minimum(then, now) >= _LEAST_TISSUE_HU
            difference[own] = np.where(then > AIR_HU + 50, (now - then) * is_tissue, np.nan)
        return difference

    def coloured_difference(self, volume: Volume, points_lps_mm: Floats, hu: FloatImage) -> NDArray[np.uint8]:
        """(..., 3): this scan's `hu` dimmed, pink where it has become denser and blue where less dense.

        It is black where nothing is compared, so that such a place cannot pass for an unchanged one.
        """
        difference_hu = self._difference_hu(volume, points_lps_mm)
        backdrop = (_BACKDROP_BRIGHTNESS * grey(hu) * ~np.isnan(difference_hu))[..., None]
        difference_hu = np.nan_to_num(difference_hu)
        strength = np.interp(np.abs(difference_hu), DIFFERENCE_HU, (0, 1)) * self._in_spine(points_lps_mm)
        colour = np.where(difference_hu[..., None] > 0, PINK, BLUE)
        return (backdrop + strength[..., None] * (colour - backdrop)).astype(np.uint8)

    def _in_spine(self, points_lps_mm: Floats) -> Floats:
        """1, but fading in front of the vertebral bodies, where contrast in the aorta would catch the eye."""
        bodies = [each.centre_lps_mm for each in self.findings.vertebrae[::-1] if each.region != "sacral"]
        z_mm = points_lps_mm[..., 2]
        if not (bodies and self.findings.canal_lps_mm):
            return np.ones_like(z_mm)
        # x and y as complex numbers. Divided by the step from canal to body, they run forward and sideways.
        body, canal = (
            np.interp(z_mm, line[:, 2], line[:, :2] @ (1, 1j))
            for line in map(np.array, (bodies, self.findings.canal_lps_mm))
        )
        away = (points_lps_mm[..., :2] @ (1, 1j) - body) / (body - canal + 1e-6)
        reach = np.hypot(away.real, away.imag / _BODY_WIDTH_OVER_DEPTH) * (away.real > 0)
        return np.interp(reach * (z_mm > bodies[0][2]), _FADING_REACH, (1, _FADED_STRENGTH))

    def _parts(self, points_lps_mm: Floats) -> Iterator[tuple[Mask, Registration, Volume]]:
        if not self.registrations:
            return
        anchors = self.anchors_lps_mm
        nearest = (np.square(anchors).sum(axis=1) - 2 * points_lps_mm @ anchors.T).argmin(axis=-1)
        for registration in dict.fromkeys(self.registrations[at] for at in np.unique(nearest).tolist()):
            if registration and (spine := self.spines[registration.prior_series]):
                same = np.array([each == registration for each in self.registrations])
                yield same[nearest], registration, spine.volume
