"""Bone that has plainly become denser, whatever the cascade made of it."""

from collections.abc import Iterator

import cc3d
import cv2
import numpy as np
from scipy import ndimage

from pipeline.comparison.difference import Difference
from pipeline.imaging.filters import erode, percentile
from pipeline.imaging.volume import Outline

# This much bone must have risen in one piece, by more than noise and a slight shift can explain.
LEAST_ML = 0.15
# That shift: joints move, and thick slices fall differently by up to this share of their step.
SLACK_MM, SLACK_STEPS = 1, 0.3
# Dense bone differs more from scan to scan: by this share of what it has above marrow.
DENSE_SHARE, MARROW_HU = 0.12, 150
# Below this, lung or fat has given way to soft tissue. Above it, cement or metal has been put in.
SCLEROSIS_HU = (130, 1500)
# How far a lesion's outline may reach beyond the part that has plainly risen.
REACH_MM = 5
# A rise is put down to movement if this share of it has been lost within this distance.
MOVED_SHARE, MOVED_MM = 0.5, 6
# Sclerosis begins in a body's marrow, or else in bone that was at least this dense before.
IN_MARROW_SHARE, THIN_BONE_HU = 0.2, 200


def find_new_sclerosis(difference: Difference) -> Iterator[Outline]:
    """Yield the outline on the grid of each piece, the largest first."""
    now_hu, then_hu, geometry = difference.now_hu, difference.then_hu, difference.grid.geometry
    # Not at the surface, which differs with the sharpness of a scan and where a rib has moved.
    risen = erode(difference.bone, 1) & (now_hu - then_hu > difference.least_rise_hu)
    # The blur at the end of a scan is not that of the other scan, which may go on.
    risen[~ndimage.binary_erosion(difference.compared.any(axis=(1, 2)))] = False
    voxels = np.stack(np.unravel_index(np.flatnonzero(risen), risen.shape))
    now, then = now_hu[tuple(voxels)], then_hu[tuple(voxels)]

    slack_mm = max(SLACK_MM, SLACK_STEPS * difference.thickest_step_mm), SLACK_MM, SLACK_MM
    by_shift_hu = []
    for step, slack in zip(np.eye(3, dtype=int), np.divide(slack_mm, geometry.spacing_zyx_mm), strict=True):
        beside = [
            np.ravel_multi_index(tuple(voxels + way * step[:, None]), risen.shape, "clip") for way in (-1, 1)
        ]
        by_shift_hu.append(slack * np.maximum(then_hu.take(beside).max(axis=0) - then, 0))
    explained_hu = then + np.linalg.norm(by_shift_hu, axis=0) + DENSE_SHARE * np.maximum(then - MARROW_HU, 0)
    risen[tuple(voxels)] = (now - explained_hu > difference.least_rise_hu) & (now > SCLEROSIS_HU[0])

    labels = cc3d.connected_components(risen, connectivity=6)[tuple(voxels)]
    volumes_ml = np.bincount(labels, minlength=1) * geometry.voxel_ml[0]
    for label in np.argsort(-volumes_ml, kind="stable"):
        if label and volumes_ml[label] >= LEAST_ML and np.median(now[labels == label]) < SCLEROSIS_HU[1]:
            piece = Outline.from_indices(voxels.T[labels == label])
            if not _has_only_moved(difference, piece):
                yield _outlined(difference, piece)


def was_bone(difference: Difference, outline: Outline) -> bool:
    """Whether the prior shows bone there. If not, a rib or an enhancing kidney may have moved in."""
    in_marrow = difference.marrow[outline.box][outline.mask].mean() >= IN_MARROW_SHARE
    return bool(in_marrow or np.median(difference.then_hu[outline.box][outline.mask]) >= THIN_BONE_HU)


def _has_only_moved(difference: Difference, piece: Outline) -> bool:
    """Whether much has been lost nearby, as where a bone fits badly."""
    reach = np.ceil(MOVED_MM / np.array(difference.grid.geometry.spacing_zyx_mm))
    box, mask = piece.with_margin(reach, difference.bone.shape)
    rise_hu = difference.now_hu[box] - difference.then_hu[box]
    level_hu = percentile(rise_hu[mask], 50) / 2
    return bool(-rise_hu[rise_hu < -level_hu].sum() >= MOVED_SHARE * rise_hu[rise_hu > level_hu].sum())


def _outlined(difference: Difference, piece: Outline) -> Outline:
    """All that has risen half as much as a piece's peak, with any older sclerosis that this surrounds."""
    reach = np.ceil(REACH_MM / np.array(difference.grid.geometry.spacing_zyx_mm))
    box, seed = piece.with_margin(reach, difference.bone.shape)
    now_hu = difference.now_hu[box]
    rise_hu = now_hu - difference.then_hu[box]
    half_risen = (rise_hu >= percentile(rise_hu[seed], 90) / 2) & difference.compared[box]
    mask = ndimage.binary_propagation(
        seed & half_risen, mask=half_risen & ndimage.binary_dilation(difference.bone[box])
    )
    hull = np.zeros(mask.shape, dtype=np.uint8)
    for z in np.flatnonzero(mask.any(axis=(1, 2))):
        cv2.fillConvexPoly(hull[z], cv2.convexHull(np.argwhere(mask[z])[:, ::-1].astype(np.int32)), (1,))
    mask |= (hull > 0) & difference.bone[box] & (now_hu >= percentile(now_hu[mask], 25))
    z, y, x = (side.start for side in box)
    return Outline.around(mask, (z, y, x))
