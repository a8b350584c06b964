"""One lesion, one finding: join the likely candidates that are parts of the same lesion, and outline it afresh.

Tier 1 cannot do this, because until they are scored a lesion's fragments look like its normal dense neighbours.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from pipeline.density import Density
from pipeline.filters import sample
from pipeline.graphs import Contacts, Indices, join
from pipeline.stages.level_set import Detection, LevelSetParameters, outline_lesion
from pipeline.volume import Outline


@dataclass(frozen=True)
class FragmentParameters:
    furthest_mm: float = 32
    """Between two centres: most of a body's width."""
    valley: float = 0.65
    """Two are one when the bone between stays above this share of the fainter one's rise over normal."""
    overlap: float = 0.25
    """Or when they share this much of the smaller."""
    passes: int = 2
    """The second pass sets its threshold from the whole lesion rather than from its densest parts."""
    level_set: LevelSetParameters = LevelSetParameters(
        reach_mm=5, edge=0.45, core_percentile=60, curvature=0.35, iterations=12
    )


def group_fragments(
    density: Density, detections: Sequence[Detection], parameters: FragmentParameters = FragmentParameters()
) -> list[Indices]:
    """The indices of `detections`, a list for each lesion."""
    if not detections:
        return []
    centres = np.array([detection.centre_zyx for detection in detections])
    a, b = (
        KDTree(centres * density.grid.geometry.spacing_zyx_mm)
        .query_pairs(parameters.furthest_mm, output_type="ndarray")
        .T
    )
    line = centres[a, None] + np.linspace(0, 1, 24)[:, None] * (centres[b] - centres[a])[:, None]
    core_hu = np.array([detection.core_hu for detection in detections])
    normal_hu = density.marrow_hu[np.rint(centres[a, 0]).astype(int)]
    valley_hu = sample(density.hu, line).min(axis=1) if len(a) else np.zeros(0)
    same = valley_hu - normal_hu > parameters.valley * (np.minimum(core_hu[a], core_hu[b]) - normal_hu)
    for pair in np.flatnonzero(~same):
        one, other = detections[a[pair]].outline, detections[b[pair]].outline
        same[pair] = one.shared_voxels(other) > parameters.overlap * min(one.mask.sum(), other.mask.sum())
    everyone = np.ones(len(detections), dtype=bool)
    group = join(everyone, Contacts(a, b, np.ones_like(a)).where(same), everyone)
    return [np.flatnonzero(group == number) for number in range(1, group.max() + 1)]


def outline_together(
    density: Density, fragments: Sequence[Detection], parameters: FragmentParameters = FragmentParameters()
) -> Detection:
    indices = np.concatenate([fragment.outline.indices_zyx for fragment in fragments])
    corner = indices.min(axis=0)
    mask = np.zeros(indices.max(axis=0) - corner + 1, dtype=bool)
    mask[tuple((indices - corner).T)] = True
    whole = outline_lesion(density, Outline.around(mask, tuple(corner.tolist())), parameters.level_set)
    for _ in range(parameters.passes - 1):
        whole = outline_lesion(density, whole.outline, parameters.level_set)
    return whole
