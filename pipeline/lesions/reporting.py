"""From scored detections on the grid to findings on the source's own voxels."""

import numpy as np

from pipeline.anatomy import Anatomy
from pipeline.findings import Candidate, Findings, Lesion
from pipeline.imaging.geometry import rounded_point
from pipeline.imaging.volume import Volume
from pipeline.lesions.bone_island import is_widespread, without_bone_island_flag
from pipeline.lesions.diffuse.whole_vertebrae import WholeVertebrae
from pipeline.lesions.measurement import measure
from pipeline.lesions.numbering import numbered
from pipeline.lesions.place import place_lesion
from pipeline.lesions.source_outline import onto_source
from pipeline.model.folder import Model
from pipeline.model.probability import probabilities
from pipeline.stages.fragments import Scored

# From this probability up, whatever the threshold, a candidate's centre is moved into its outline on the
# source's voxels. Most score less, and for them a voxel or two is not worth the time.
CENTRED_SCORE = 0.02


def report(
    volume: Volume,
    anatomy: Anatomy,
    scored: list[Scored],
    whole: WholeVertebrae,
    model: Model,
    threshold: float,
) -> Findings:
    """List every detection as a candidate, and those at or above `threshold` as measured lesions too.

    The lesions of `whole` take the place of their fragments.
    """
    grid = anatomy.grid
    mean_scores = np.array([each.view_scores.mean() for each in scored if each.view_scores is not None])
    scores = iter(probabilities(model.info, mean_scores).tolist())
    candidates, kept = [], []
    for detection, committee_score, view_scores in scored:
        centre_lps_mm, score = grid.geometry.to_lps(detection.centre_zyx), None
        if view_scores is not None:
            score = round(next(scores), 6)
            if score >= min(threshold, CENTRED_SCORE):
                outline, inside_lps_mm = onto_source(volume, grid, detection)
                if score >= CENTRED_SCORE:
                    centre_lps_mm = inside_lps_mm
                if score >= threshold and not whole.covers(outline):
                    kept.append((rounded_point(inside_lps_mm), score, outline))
        views = () if view_scores is None else tuple(view_scores.tolist())
        candidates.append(Candidate(rounded_point(centre_lps_mm), round(committee_score, 4), score, views))

    lesions = list(whole.lesions)
    for centre, score, outline in kept:
        place, vertebra = place_lesion(anatomy, outline.points_lps_mm(volume.geometry))
        if not whole.is_diffuse(vertebra):
            lesions.append(Lesion(0, score, centre, outline, measure(volume, outline), place, vertebra))
    # Counted at the model's own threshold, so that the user's only ever adds or removes whole findings.
    if is_widespread(lesions, sum((each.score or 0) >= model.info.threshold for each in candidates)):
        lesions = [without_bone_island_flag(lesion) for lesion in lesions]
    sections = np.flatnonzero(anatomy.coverage.examined)
    canal_lps_mm = grid.geometry.to_lps(np.c_[sections, anatomy.canal_yx[sections]])
    return Findings(
        threshold,
        model.version,
        examined_z_mm=anatomy.coverage.examined_z_mm,
        not_examined=anatomy.coverage.not_examined,
        lesions=numbered(lesions),
        candidates=tuple(candidates),
        vertebrae=whole.vertebrae,
        canal_lps_mm=tuple(map(rounded_point, canal_lps_mm)),
        geometry=volume.geometry,
        neck_in_view=anatomy.coverage.neck_in_view,
    )
