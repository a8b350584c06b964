"""Sclerosis of most or all vertebrae: even, mottled or confluent, with the discs left as they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pipeline.anatomy import Anatomy
from pipeline.anatomy.vertebra_labels import label_points, voxels_of
from pipeline.cases import KnownLesion, LabelledScan
from pipeline.imaging.filters import smooth
from pipeline.imaging.source_voxels import outline_on_source, sample_on_source
from pipeline.imaging.volume import AIR_HU, FloatImage, Outline, Volume
from pipeline.simulation.noise import smooth_noise
from pipeline.simulation.sites import Sites

# The size of the mottle's grain, and of the patches of confluent disease.
MOTTLE_MM, PATCH_MM = 2, 5
# Cortex this dense has no marrow space left to fill.
SOLID_HU = 1400


@dataclass(frozen=True)
class DiffuseDisease:
    """The defaults give the look of one real patient, whose bodies averaged 325 to 630 HU."""

    added_hu: tuple[float, float] = (200, 480)
    """What a body's marrow gains on average is drawn from this range, for each vertebra."""
    mottle_hu: float = 70
    """The standard deviation of what is added, within a vertebra."""
    share_of_vertebrae: float = 1
    share_of_bone: float = 1
    """Of each of those vertebrae. Under 1 the disease lies in patches, which run together as it rises."""
    arches: bool = True
    saturates: bool = True
    """Whether bone gains less the denser it already is."""


def add_diffuse_sclerosis(
    volume: Volume, anatomy: Anatomy, sites: Sites, disease: DiffuseDisease = DiffuseDisease(), *, seed: int
) -> LabelledScan:
    """The scan with sclerosis, and a known lesion for each vertebra that has any.

    With one seed, a greater share of vertebrae or of bone only ever adds to the disease.
    """
    grid, rng = anatomy.grid, np.random.default_rng(seed)
    bone = sites.fillable > 0
    points = label_points(anatomy, voxels_of(bone))
    vertebrae = rng.permutation(np.unique(points.vertebra))
    vertebrae = vertebrae[: round(disease.share_of_vertebrae * len(vertebrae))]
    mean_hu = rng.uniform(*disease.added_hu, len(anatomy.levels))[points.vertebra]
    mottle, patches = (
        smooth_noise(rng, bone.shape, grid.voxels(mm, mm))[bone] for mm in (MOTTLE_MM, PATCH_MM)
    )

    filled = sites.fillable[bone] * np.isin(points.vertebra, vertebrae) * (disease.arches | points.in_body)
    filled *= np.clip(0.5 + 3 * (ndtri(disease.share_of_bone) - patches), 0, 1)
    added_hu = filled * np.maximum(mean_hu + disease.mottle_hu * mottle, 0)
    if disease.saturates:
        hu = smooth(grid.hu, grid.voxels(0, 1))[bone]
        marrow_hu = np.median(hu[points.in_body])
        added_hu *= np.clip((SOLID_HU - hu) / (SOLID_HU - marrow_hu), 0, 1)

    def on_grid(values: np.ndarray) -> FloatImage:
        image = np.zeros(bone.shape, dtype=np.float32)
        image[bone] = values
        return image

    box, added_hu = sample_on_source(volume, grid.geometry, on_grid(added_hu), (0, 0, 0))
    hu_with_disease = volume.hu.copy()
    hu_with_disease[box] = np.clip(np.rint(volume.hu[box] + added_hu), AIR_HU, 32767)
    lesions = []
    for vertebra in np.sort(vertebrae):
        own = points.vertebra == vertebra
        if (diseased := on_grid(filled * own) > 0.5).any():
            outline = outline_on_source(volume, grid, Outline.around(diseased))
            if outline:
                lesions.append(KnownLesion(outline, True, True, "diffuse", "body", float(mean_hu[own][0])))
    return LabelledScan(Volume(hu_with_disease, volume.geometry), tuple(lesions))
