"""Where each bone of a scan lies in a prior study, which may have several series."""

from dataclasses import dataclass

import numpy as np

from pipeline.comparison.matching import match_bones
from pipeline.comparison.pair import Pair
from pipeline.comparison.rigid import Fit
from pipeline.comparison.scan import AnalysedScan
from pipeline.findings import Registration
from pipeline.imaging.geometry import Floats, Point

# A later series is taken for a bone only if it shows this much more of it.
MORE_SHOWN = 0.05


@dataclass(frozen=True, eq=False)
class Overlay:
    scan: AnalysedScan
    pairs: dict[int, Pair]
    """By the index of the prior's series."""
    fits: dict[int, Fit]
    """By the index in `scan.bones`, for those that were found."""
    agreement: float

    @classmethod
    def of(cls, scan: AnalysedScan, prior: dict[int, AnalysedScan]) -> "Overlay":
        """`prior` holds the series that were analysed, best first."""
        pairs, fits = {at: Pair(scan, each, at) for at, each in prior.items()}, dict[int, Fit]()
        best = 0.0
        for pair in pairs.values():
            if sum(fit.shown > 1 - MORE_SHOWN for fit in fits.values()) < len(scan.bones):
                found, agreement = match_bones(pair)
                best = max(best, round(agreement, 3))
                for at, fit in found.items():
                    if at not in fits or fit.shown > fits[at].shown + MORE_SHOWN:
                        fits[at] = fit
        return cls(scan, pairs, fits, best)

    def by_vertebra(self) -> tuple[Registration | None, ...]:
        """For each of the findings' vertebrae."""
        known = {
            index: fit.registration
            for at, fit in self.fits.items()
            for index in self.scan.bones[at].vertebra_indices
        }
        return tuple(map(known.get, range(len(self.scan.findings.vertebrae))))

    def nearest_in_prior(self, prior_series: int, lps_mm: Point) -> Registration | None:
        """The registration of the bone nearest to a point of one of the prior's series, if any has one."""
        own = {at: fit.registration for at, fit in self.fits.items()}
        own = {at: each for at, each in own.items() if each.prior_series == prior_series}
        return own[min(own, key=lambda at: self._away_mm(at, own[at].from_prior(lps_mm)))] if own else None

    def why_not_shown(self, points_lps_mm: Floats) -> str:
        """Why a place of the scan could not be compared."""
        centre_lps_mm = points_lps_mm.mean(axis=0)
        registration = self.fits[min(self.fits, key=lambda at: self._away_mm(at, centre_lps_mm))].registration
        pair = self.pairs[registration.prior_series]
        prior, z_mm = pair.prior.findings, registration.to_prior(points_lps_mm)[:, 2]
        for part in prior.not_examined:
            if np.any((z_mm >= part.z_mm[0]) & (z_mm <= part.z_mm[1])):
                return f"not examined in the prior scan ({part.reason})"
        if any(low <= z_mm.min() and z_mm.max() <= high for low, high in prior.examined_z_mm):
            voxels = np.rint(self.scan.anatomy.grid.geometry.to_index(points_lps_mm)).astype(np.intp)
            if not pair.in_both_views(voxels, pair.on_prior_grid(voxels, registration)).all():
                return "cut by the field of view of one scan"
            return "its vertebra could not be registered"
        return "outside the prior scan"

    def _away_mm(self, at: int, lps_mm: Floats | Point) -> float:
        return float(np.linalg.norm(self.scan.bones[at].centre_lps_mm - lps_mm))
