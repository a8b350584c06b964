"""Stages 8 to 11."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.svm import SVC

from pipeline.cascade import detect
from pipeline.evaluation.matching import match_findings
from pipeline.model.networks import NETWORKS
from pipeline.simulation.phantom import make_phantom
from pipeline.stages.cnn import score_candidates, score_views
from pipeline.stages.committee import Svm
from pipeline.stages.features import FEATURES
from pipeline.stages.patches import AXIAL_STACK, PATCH_MM, THREE_PLANES, cut_patches, place_patches
from pipeline.stages.second_opinion import with_second_opinion
from pipeline.stages.views import cut_views, draw_poses


@pytest.fixture(scope="module")
def largest_lesion():
    """The anatomy, what tier 1 found, the largest lesion's detection, and that lesion's volume."""
    scan = make_phantom(vertebrae=5)
    found = detect(scan.volume)
    anatomy = found.anatomy
    volumes = [lesion.outline.volume_ml(scan.volume.geometry) for lesion in scan.lesions]
    hits = match_findings(scan, anatomy.grid.geometry.to_lps(found.centres_zyx)).hits[:, np.argmax(volumes)]
    index = max(np.flatnonzero(hits), key=lambda each: found.detections[each].outline.mask.sum())
    return anatomy, found, index, max(volumes)


def test_the_25_features_describe_a_known_lesion(largest_lesion):
    _, found, index, volume_ml = largest_lesion
    assert found.features.shape == (len(found.detections), 25)
    assert np.isfinite(found.features).all()
    feature = dict(zip(FEATURES, found.features[index], strict=True))
    assert np.exp(feature["volume"]) / 1000 == pytest.approx(volume_ml, rel=0.35)
    assert 0.7 < feature["sphericity"] < 1.1
    assert feature["share_in_body"] > 0.9
    assert 80 * np.sinh(feature["over_darker_vertebra_hu"]) > 150


@pytest.mark.parametrize("layout", [AXIAL_STACK, THREE_PLANES])
def test_each_plane_is_centred_on_its_lesion_and_its_neighbours_show_normal_marrow(largest_lesion, layout):
    anatomy, found, index, _ = largest_lesion
    [patch] = cut_patches(found.density, place_patches(layout, anatomy, found.centres_zyx[[index]]))
    middle = slice(layout.pixels // 2 - 2, layout.pixels // 2 + 2)
    for centre_hu in patch[..., middle, middle].mean(axis=(2, 3)):
        assert centre_hu[layout.own_section] > centre_hu[-1] + 150
        assert centre_hu[layout.neighbours] == pytest.approx(centre_hu[-1], abs=60)


def test_three_planes_follow_a_tilted_vertebra_and_the_other_side_is_a_mirror_image(largest_lesion):
    anatomy, found, index, _ = largest_lesion
    axis, cos, sin = anatomy.axis, np.cos(0.4), np.sin(0.4)
    tilted = replace(axis, up=cos * axis.up + sin * axis.back, back=cos * axis.back - sin * axis.up)
    placement = place_patches(THREE_PLANES, replace(anatomy, axis=tilted), found.centres_zyx[[index]])
    steps_mm = placement.steps_zyx[0] * anatomy.grid.geometry.spacing_zyx_mm * THREE_PLANES.pixels / PATCH_MM
    up, back, left = (each.mean(axis=0) for each in (tilted.up, tilted.back, tilted.left))
    own, other_side = steps_mm[:, THREE_PLANES.own_section], steps_mm[:, -1]
    assert own == pytest.approx(np.array([[back, left], [up, back], [up, left]]), abs=0.15)
    assert other_side == pytest.approx(np.array([[back, -left], [up, back], [up, -left]]), abs=0.15)


def test_what_lies_beyond_the_scan_is_black_and_not_a_smear_of_its_last_slice(largest_lesion):
    anatomy, found, _, _ = largest_lesion
    on_first_section = np.r_[0, anatomy.body_yx[0]][None]
    [[axial, sagittal, _]] = cut_patches(
        found.density, place_patches(THREE_PLANES, anatomy, on_first_section)
    )
    assert (sagittal[THREE_PLANES.own_section, :12, 20:28] == -1024).all()
    assert (axial[THREE_PLANES.own_section, 22:26, 22:26] > 0).all()


def test_a_sagittal_view_is_never_mirrored_since_front_and_back_differ():
    mirrored = np.linalg.det(draw_poses(np.random.default_rng(0), 12, THREE_PLANES)[..., :2]) < 0
    assert mirrored.sum(axis=0).tolist() == [6, 0, 6]


def test_a_member_decides_as_the_svm_that_it_was_made_from():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 25))
    svm = SVC(gamma=0.4).fit(features[:, :3], features[:, 0] * features[:, 1] > 0)
    scales = np.r_[np.full(3, 0.4**0.5), np.zeros(22)]
    member = Svm(scales, features[svm.support_] * scales, svm.dual_coef_[0], svm.intercept_)
    assert member.decide(features) == pytest.approx(svm.decision_function(features[:, :3]))


def test_views_have_four_edges_five_small_shifts_and_differing_rotations():
    poses = draw_poses(np.random.default_rng(0), 100, THREE_PLANES)[:, 1]
    edges_mm = np.linalg.norm(poses[:, :, 1], axis=1) * PATCH_MM
    assert sorted(edges_mm[:4].round(6)) == sorted(set(edges_mm.round(6))) == [32, 38, 44, 50]
    assert len(np.unique(poses[:, :, 2], axis=0)) == 5
    assert np.linalg.norm(poses[:, :, 2], axis=1).max() * PATCH_MM / 2 <= 2
    assert len(np.unique(np.arctan2(poses[:, 0, 1], poses[:, 1, 1]))) == 100


def test_fewer_views_are_the_first_of_more():
    few, many = (draw_poses(np.random.default_rng(0), count, THREE_PLANES) for count in (12, 100))
    assert np.array_equal(few, many[:12])


def test_a_view_spans_its_edge_in_millimetres():
    patch = torch.arange(PATCH_MM).expand(1, 1, 1, PATCH_MM, PATCH_MM)
    [[[view]]] = cut_views(patch, torch.tensor([[[[[32 / PATCH_MM, 0, 0], [0, 32 / PATCH_MM, 0]]]]]))
    assert view[5].tolist() == pytest.approx(list(range(14, 46)), abs=1e-3)


def untrained(name, count):
    """Networks, random patches and poses."""
    torch.manual_seed(0)
    rng, layout = np.random.default_rng(0), NETWORKS[name].layout
    shape = (9, len(layout.planes), layout.channels, layout.pixels, layout.pixels)
    patches = rng.integers(-200, 900, shape, dtype=np.int16)
    return [NETWORKS[name]().eval() for _ in range(count)], patches, draw_poses(rng, 12, layout)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_candidates_scores_do_not_depend_on_the_others(name):
    networks, patches, poses = untrained(name, 1)
    scores = score_views(networks, patches, poses)
    assert scores.shape == (9, 12)
    assert not np.array_equal(scores[0], scores[7])
    assert score_views(networks, patches[7:8], poses)[0] == pytest.approx(scores[7], abs=1e-6)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_score_is_the_same_whether_or_not_the_whole_mask_is_worked_out(name):
    [network], patches, poses = untrained(name, 1)
    views = cut_views(torch.from_numpy(patches[:1]), torch.tensor(poses[None], dtype=torch.float32))
    with torch.inference_mode():
        assert network(views).numpy() == pytest.approx(network.with_masks(views)[0].numpy(), abs=1e-7)


def test_a_second_opinion_halves_the_logits_and_is_not_asked_of_what_is_plainly_false():
    asked = []

    def score_again(indices):
        asked.extend(indices)
        return np.array([[0.1, 0.9]])

    plainly_false, doubtful = with_second_opinion([np.array([0.01]), np.array([0.9, 0.9])], score_again)
    assert (asked, plainly_false.tolist()) == ([1], [0.01])
    assert doubtful == pytest.approx([0.5, 0.9])


def test_several_networks_take_the_views_in_turn():
    networks, patches, poses = untrained("three-plane", 3)
    scores = np.array(score_candidates(networks, patches, poses))
    for at, network in enumerate(networks):
        assert scores[:, at::3] == pytest.approx(score_views([network], patches, poses)[:, at::3], abs=1e-6)
