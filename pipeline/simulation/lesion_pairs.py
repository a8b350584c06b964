"""Inserting lesions into two scans of one patient, so that each is known to be new, the same, or changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from pipeline.anatomy import Anatomy
from pipeline.cases import KnownLesion, LabelledScan
from pipeline.findings import SAME_PLACE, Registration
from pipeline.imaging.geometry import UNIT_CORNERS, Floats
from pipeline.imaging.sampling import sample
from pipeline.imaging.volume import FloatImage, Volume
from pipeline.simulation.correspondence import find_correspondence
from pipeline.simulation.rendering import Patch, Rendered, ScanCopy, choose
from pipeline.simulation.shapes import STYLE_SHARES, STYLES, Appearance, draw_appearance, render
from pipeline.simulation.sites import SITE_SHARES, Sites, find_sites

COURSES = {"unchanged": (1, 1), "new": (0, 1), "doubled": (0.5, 1), "halved": (1, 0.5), "gone": (1, 0)}
"""A lesion's volume then and now, as shares of its full volume."""
COURSE_SHARES = {"unchanged": 0.3, "new": 0.3, "doubled": 0.24, "halved": 0.08, "gone": 0.08}
# A lesion's shape is drawn once, in a cube of this many points a side, and each scan samples that.
CUBE_POINTS = 48


@dataclass(frozen=True)
class LesionPair:
    course: str
    then: KnownLesion | None
    now: KnownLesion | None


@dataclass(frozen=True, eq=False)
class ScanPair:
    """A scan and its prior. Their `lesions` include those of `pairs`."""

    scan: LabelledScan
    prior: LabelledScan
    pairs: tuple[LesionPair, ...] = ()


@dataclass(frozen=True, eq=False)
class SharedSites:
    """The sites of a scan, and where they lie in its prior."""

    anatomy: Anatomy
    sites: Sites
    registrations: dict[int, Registration]
    prior: Anatomy

    @classmethod
    def of(cls, volume: Volume, anatomy: Anatomy, prior: Anatomy) -> "SharedSites":
        sites = find_sites(volume, anatomy)
        return cls(anatomy, sites, find_correspondence(anatomy, sites, prior), prior)

    @cached_property
    def starts(self) -> dict[str, list[np.ndarray]]:
        """Those of `sites.starts` that lie in a vertebra which both scans show."""
        shared = {
            site: [each for each in groups if self.sites.vertebra[tuple(each[0])] in self.registrations]
            for site, groups in self.sites.starts.items()
        }
        return {site: groups for site, groups in shared.items() if groups}

    def in_prior(self, points_lps_mm: Floats) -> Floats | None:
        """Where a lesion's (n, 3) points lie in the prior; None unless that examined them all."""
        numbers = self.anatomy.look_up(self.sites.vertebra, self.sites.geometry.to_index(points_lps_mm))
        number = int(np.bincount(numbers[numbers >= 0]).argmax()) if numbers.max() >= 0 else -1
        if number not in self.registrations:
            return None
        points = self.registrations[number].to_prior(points_lps_mm)
        sections = np.rint(self.prior.grid.geometry.to_index(points)[:, 0])
        return points if np.isin(sections, np.flatnonzero(self.prior.coverage.examined)).all() else None


def insert_lesion_pairs(
    scans: ScanPair,
    shared: SharedSites,
    *,
    seed: int,
    count: int | None = None,
    styles: Sequence[str] = STYLES,
) -> ScanPair:
    """The two scans with `count` more lesions, or as many as fit. The default is one per shared vertebra."""
    rng, sites = np.random.default_rng(seed), shared.sites
    now, then, pairs = ScanCopy(scans.scan), ScanCopy(scans.prior), []
    count = len(shared.registrations) if count is None else count
    appearances = [draw_appearance(rng, choose(rng, STYLE_SHARES, styles)) for _ in range(count)]
    for appearance in sorted(appearances, key=lambda each: -each.length_mm) if shared.starts else ():
        course = choose(rng, COURSE_SHARES, list(COURSE_SHARES))
        ivory_body = appearance.style == "ivory" and "body" in shared.starts
        site = "body" if ivory_body else choose(rng, SITE_SHARES, list(shared.starts))
        for _ in range(6):
            start_zyx = rng.choice(shared.starts[site][rng.integers(len(shared.starts[site]))])
            lesion = _Lesion.drawn(sites, appearance, start_zyx, rng)
            registration = shared.registrations[sites.vertebra[tuple(start_zyx)]]
            views = [(then, registration), (now, SAME_PLACE)]
            if known := _insert(lesion, course, site, views, shared, rng):
                pairs.append(LesionPair(course, *known))
                break
    return ScanPair(
        _with_lesions(scans.scan, now.volume, [each.now for each in pairs]),
        _with_lesions(scans.prior, then.volume, [each.then for each in pairs]),
        (*scans.pairs, *pairs),
    )


def _insert(
    lesion: "_Lesion",
    course: str,
    site: str,
    views: Sequence[tuple[ScanCopy, Registration]],
    shared: SharedSites,
    rng: np.random.Generator,
) -> list[KnownLesion | None]:
    """Add a lesion to the prior and to the scan, and return it as each shows it. Empty if it does not fit."""
    rendered = []
    for (copy, to_scan), share in zip(views, COURSES[course], strict=True):
        full = lesion.rendered(copy.volume, to_scan, 1, rng)
        if not (full and copy.has_room(full)):
            return []
        sized = lesion.rendered(copy.volume, to_scan, share, rng) if 0 < share < 1 else full
        if not sized:
            return []
        rendered.append((full, sized))
    if shared.in_prior(rendered[1][0].outline.points_lps_mm(views[1][0].volume.geometry)) is None:
        return []
    known, look = [], (lesion.appearance.style, site, lesion.appearance.contrast_hu)
    for (copy, _), share, (full, sized) in zip(views, COURSES[course], rendered, strict=True):
        # Its whole place is kept free in both scans, also where it is smaller or absent.
        copy.add(Rendered(sized.box, sized.added_hu * (share > 0), full.outline))
        known.append(KnownLesion(sized.outline, True, True, *look) if share else None)
    return known


def _with_lesions(scan: LabelledScan, volume: Volume, lesions: Sequence[KnownLesion | None]) -> LabelledScan:
    return replace(scan, volume=volume, lesions=(*scan.lesions, *filter(None, lesions)))


@dataclass(frozen=True, eq=False)
class _Lesion:
    """A lesion as it is in the patient. Its arrays are cubes, whose axes are x, y and z of the later scan."""

    appearance: Appearance
    centre_lps_mm: Floats
    offsets_mm: FloatImage
    shape: FloatImage
    density: FloatImage
    bone: FloatImage

    @classmethod
    def drawn(
        cls, sites: Sites, appearance: Appearance, start_zyx: np.ndarray, rng: np.random.Generator
    ) -> "_Lesion":
        reach_mm = 0.58 * appearance.length_mm + appearance.edge_mm + 1
        side_mm = np.linspace(-reach_mm, reach_mm, CUBE_POINTS, dtype=np.float32)
        offsets_mm = np.stack(np.meshgrid(side_mm, side_mm, side_mm, indexing="ij"), axis=-1)
        centre_lps_mm = sites.geometry.to_lps(start_zyx)
        fillable = sites.fillable * (sites.vertebra == sites.vertebra[tuple(start_zyx)])
        if appearance.body_only:
            fillable *= np.clip(sites.depth_mm / 3 + 1, 0, 1)
        bone = sample(fillable, sites.geometry.to_index(centre_lps_mm + offsets_mm))
        return cls(appearance, centre_lps_mm, offsets_mm, *render(appearance, offsets_mm, rng), bone)

    def at(self, cube: FloatImage, offsets_mm: np.ndarray) -> FloatImage:
        index = (offsets_mm / self.offsets_mm.max() + 1) * (CUBE_POINTS - 1) / 2
        return sample(np.pad(cube, 1), index + 1)

    def scale_for(self, share: float) -> float:
        """The scale at which it has this share of its volume, counting only what lies in bone."""

        def points(scale: float) -> int:
            return int(np.count_nonzero(self.bone * self.at(self.shape, self.offsets_mm / scale) >= 0.5))

        if share == 1:
            return 1
        full = points(1)
        return brentq(lambda scale: points(scale) - share * full, 0.02, 1, xtol=0.002)

    def rendered(
        self, volume: Volume, to_scan: Registration, share: float, rng: np.random.Generator
    ) -> Rendered | None:
        """As a scan shows it. None if it is too small to fill half of any voxel."""
        filled = self.bone * self.shape >= 0.5
        if not filled.any():
            return None
        scale = self.scale_for(share)
        corners = to_scan.to_prior(self.centre_lps_mm + (2 * UNIT_CORNERS - 1) * self.offsets_mm.max())
        corners_zyx = volume.geometry.to_index(corners)
        patch = Patch.between(volume, corners_zyx.min(axis=0), corners_zyx.max(axis=0))
        points = patch.firsts_lps_mm[:, :, None] + patch.in_plane_lps_mm
        offsets_mm = (to_scan.from_prior(points) - self.centre_lps_mm).reshape(
            *points.shape[:2], *patch.plane_shape, 3
        )
        inside = self.at(self.bone, offsets_mm) * self.at(self.shape, offsets_mm / scale)
        mask = inside.mean(axis=1) >= 0.5
        if not mask.any():
            return None
        hu_per_density = self.appearance.contrast_hu / (self.bone * self.shape * self.density)[filled].mean()
        added_hu = hu_per_density * (inside * self.at(self.density, offsets_mm / scale)).mean(axis=1)
        return Rendered(patch.box, patch.blurred(added_hu, patch.draw_blur_mm(rng)), patch.outline(mask))
