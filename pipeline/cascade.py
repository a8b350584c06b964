"""The method of Roth et al. (2014): its eleven stages, in order."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pipeline.anatomy import Anatomy, NoSpine, describe_spine, grow_spine, refine_spine
from pipeline.findings import Candidate, Findings
from pipeline.imaging.geometry import Floats, rounded_point
from pipeline.imaging.volume import Volume
from pipeline.lesions.diffuse.whole_vertebrae import examine_vertebrae
from pipeline.lesions.reporting import report
from pipeline.model.folder import Model
from pipeline.model.networks import Network
from pipeline.scan_facts import ScanFacts
from pipeline.stages.cnn import score_candidates, score_views
from pipeline.stages.density import Density, measure_density
from pipeline.stages.detections import detect_pieces
from pipeline.stages.features import measure_features
from pipeline.stages.fragments import Scored, join_fragments
from pipeline.stages.level_set import Detection, centres_of, outline_seeds
from pipeline.stages.merge_2d import merge_pieces
from pipeline.stages.merge_3d import join_sections
from pipeline.stages.patches import Patches, cut_patches, place_patches
from pipeline.stages.second_opinion import with_second_opinion
from pipeline.stages.subsegments import split_sections
from pipeline.stages.views import draw_poses

# Every candidate of every scan is seen in the same poses, so that findings depend on pixels alone.
VIEW_SEED = 2014


@dataclass(frozen=True, eq=False)
class Detected:
    """What stages 1 to 8 find in a scan."""

    anatomy: Anatomy
    density: Density
    detections: list[Detection]
    features: Floats

    @property
    def centres_zyx(self) -> Floats:
        return centres_of(self.detections)

    def with_scores(self, committee_scores: Floats) -> tuple[Candidate, ...]:
        centres = map(rounded_point, self.anatomy.grid.geometry.to_lps(self.centres_zyx))
        return tuple(Candidate(*each, None) for each in zip(centres, committee_scores.tolist(), strict=True))


def detect(volume: Volume, begin: Callable[[str], None] = lambda stage: None) -> Detected:
    """Run stages 1 to 8, which need no model and so serve training too. Raises `NoSpine`."""
    begin("spine")
    column = grow_spine(volume)  # 1. Spine
    spine = refine_spine(column)  # 2. Canal
    anatomy = describe_spine(volume, spine)
    del column, spine  # Their images would stay in memory through the stages that need most.
    begin("subsegments")
    density = measure_density(anatomy)
    pieces = split_sections(density)  # 3. Sub-segments
    begin("merge")
    initial = detect_pieces(density, pieces)  # 4. Initial detections
    in_2d = merge_pieces(initial)  # 5. 2D merge
    in_3d = join_sections(in_2d, anatomy.grid)  # 6. 3D merge
    begin("level_set")
    detections = outline_seeds(density, in_3d)  # 7. Level set
    begin("features")
    features = measure_features(anatomy, density, detections)  # 8. Features
    return Detected(anatomy, density, detections, features)


def _classify(
    found: Detected, model: Model, views: int | None, begin: Callable[[str], None]
) -> tuple[Floats, list[Scored]]:
    """Run stages 9 to 11, and then one step of our own: join and re-outline the fragments of each lesion.

    Returns the committee's score for each detection, and the candidates.
    """
    begin("committee")
    committee_scores = model.committee.score(found.features)  # 9. Committee
    passed = committee_scores >= model.committee.threshold
    begin("views")
    centres_zyx, count = found.centres_zyx[passed], views or model.info.views
    patches, poses = _random_views(found, model.networks, centres_zyx, count)  # 10. Random views
    begin("cnn")
    score = score_views if views else score_candidates
    view_scores = list(score(model.networks, patches, poses))  # 11. CNN
    if second := model.second_networks:
        view_scores = with_second_opinion(
            view_scores, lambda at: score_views(second, *_random_views(found, second, centres_zyx[at], count))
        )
    begin("outlines")
    by_detection = dict(zip(np.flatnonzero(passed).tolist(), view_scores, strict=True))
    joined = join_fragments(found.density, found.detections, committee_scores, by_detection)  # Join, outline
    return committee_scores, joined


def _random_views(
    found: Detected, networks: tuple[Network, ...], centres_zyx: Floats, count: int
) -> tuple[Patches, Floats]:
    """The patches that `networks` take around some candidates, and the poses of `count` views in them."""
    layout = networks[0].layout
    patches = cut_patches(found.density, place_patches(layout, found.anatomy, centres_zyx))
    return patches, draw_poses(np.random.default_rng(VIEW_SEED), count, layout)


def find_lesions(
    volume: Volume,
    model: Model,
    *,
    threshold: float | None = None,
    views: int | None = None,
    facts: ScanFacts = ScanFacts(),
    on_stage: Callable[[str], None] = lambda stage: None,
) -> Findings:
    """Analyse one scan. `on_stage` is called as each step begins, with its key in `Findings.seconds`.

    `threshold` replaces the model's own. With `views`, every candidate is scored on exactly that many.
    """
    threshold = model.info.choose_threshold(threshold)
    if not 0 <= threshold <= 1:
        raise ValueError(f"the threshold is a probability from 0 to 1, not {threshold}")
    began: dict[str, float] = {}

    def begin(stage: str) -> None:
        on_stage(stage)
        began[stage] = time.perf_counter()

    try:
        found = detect(volume, begin)
    except NoSpine as reason:
        findings = Findings(threshold, model.version, reason=str(reason))
    else:
        committee_scores, scored = _classify(found, model, views, begin)
        begin("vertebrae")
        whole = examine_vertebrae(volume, found.anatomy, found.density, scored, facts)  # Diffuse sclerosis
        findings = report(volume, found.anatomy, scored, whole, model, threshold)
        findings = replace(findings, detections=found.with_scores(committee_scores))
    seconds = np.diff([*began.values(), time.perf_counter()]).round(3).tolist()
    return replace(findings, seconds=dict(zip(began, seconds, strict=True)))
