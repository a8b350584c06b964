from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch

from pipeline.cases import Case, LabelledScan
from pipeline.evaluation.matching import FALSE
from pipeline.imaging.volume import Volume
from pipeline.model import load_model
from pipeline.model.info import patient_digest
from pipeline.model.networks import NETWORKS
from pipeline.simulation import find_sites
from pipeline.simulation.phantom import make_phantom
from pipeline.stages.cnn import score_views
from pipeline.stages.patches import AXIAL_STACK, THREE_PLANES
from pipeline.stages.views import draw_poses
from pipeline.training import TrainingError, TrainingSettings, train
from pipeline.training.data.cohort import assign_folds
from pipeline.training.data.examples import Examples, draw_examples
from pipeline.training.network import learning_rate_factor, make_optimisers, train_steps

TINY = TrainingSettings(rounds=2, steps=4)


def phantom_case(number, split=None, **options):
    load = partial(make_phantom, vertebrae=3, slice_mm=4, seed=number, **options)
    return Case(f"case-{number}", f"patient-{number}", load, split, credit=f"collection {number}")


def never_read():
    raise AssertionError("a test case was read")


CASES = [phantom_case(0, "train"), phantom_case(1, "validation"), Case("kept", "kept", never_read, "test")]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    return out, train(CASES, out, TINY)


def test_a_model_is_a_folder_that_names_its_data_and_holds_no_patient(trained):
    out, model = trained
    names = {"card.md", "committee.safetensors", "model.json", "network.safetensors", "training.json"}
    assert {path.name for path in out.iterdir()} == names
    assert set(model.info.patients) == {patient_digest("patient-0"), patient_digest("patient-1")}
    card = (out / "card.md").read_text("utf-8")
    assert all(words in card for words in ("not clinically validated", "lytic", "collection 1", "--rounds 2"))
    assert not any(
        b"patient-0" in path.read_bytes() or b"case-0" in path.read_bytes() for path in out.iterdir()
    )


def test_a_stopped_run_resumes_to_the_very_model_of_an_unbroken_one(trained, tmp_path):
    def stop(phase, done, total):
        if (phase, done) == ("Training the network", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(CASES, tmp_path, TINY, on_progress=stop)
    seen = []
    resumed = train(CASES, tmp_path, TINY, on_progress=lambda *progress: seen.append(progress))
    assert [done for phase, done, _ in seen if phase == "Training the network"] == [2, 4]
    assert resumed.version == trained[1].version


def test_another_run_never_overwrites_a_model(trained):
    out, model = trained
    with pytest.raises(TrainingError, match="other cases or settings"):
        train(CASES, out, replace(TINY, seed=1))
    assert load_model(out).version == model.version


def test_training_from_the_shipped_model_changes_its_network_and_keeps_its_second_opinion(tmp_path):
    start = load_model()
    model = train(CASES, tmp_path, replace(TINY, network=start.info.network, rounds=1), start_from=start)
    assert not torch.equal(model.networks[0].masks.weight, start.networks[0].masks.weight)
    assert start.second_networks
    for kept, given in zip(model.second_networks, start.second_networks, strict=True):
        assert torch.equal(kept.masks.weight, given.masks.weight)


def test_cases_that_cannot_give_a_model_are_refused_with_the_cause(tmp_path):
    with pytest.raises(TrainingError, match="at least two patients"):
        train(CASES[1:], tmp_path, TINY)
    with pytest.raises(TrainingError, match="patient has a lesion"):
        train([phantom_case(n, lesions=False) for n in (0, 1)], tmp_path, replace(TINY, simulate=False))
    volume = make_phantom(vertebrae=2).volume
    water = Case("water", "water", partial(LabelledScan, Volume(np.zeros_like(volume.hu), volume.geometry)))
    with pytest.raises(TrainingError, match="water: no spine"):
        train([*CASES, water], tmp_path, TINY)


FOLD_CASES, IN_FOLDS = [phantom_case(number) for number in range(4)], replace(TINY, rounds=1, folds=2)


@pytest.fixture(scope="module")
def in_folds(tmp_path_factory):
    out = tmp_path_factory.mktemp("folds")
    train(FOLD_CASES, out, IN_FOLDS)
    return out


def whole_and_folds(out):
    return load_model(out), [load_model(out / f"fold-{number}") for number in (1, 2)]


def test_each_fold_has_a_model_that_never_saw_its_patients_and_the_whole_has_every_network(in_folds):
    (whole, folds), assigned = whole_and_folds(in_folds), assign_folds(FOLD_CASES, 2, TINY.seed)
    for fold, held_out, network in zip(folds, assigned, whole.networks, strict=True):
        assert set(fold.info.patients) == set(whole.info.patients) - set(map(patient_digest, held_out))
        assert torch.equal(fold.networks[0].fine.weight, network.fine.weight)
    assert "--folds 2" in (in_folds / "card.md").read_text("utf-8")


def test_each_fold_takes_its_second_opinion_from_the_same_fold_of_the_other_run(in_folds, tmp_path):
    train(FOLD_CASES, tmp_path, replace(IN_FOLDS, network="axial"), second_opinion=in_folds)
    (whole, folds), (second, second_folds) = whole_and_folds(tmp_path), whole_and_folds(in_folds)
    for model, given in zip([whole, *folds], [second, *second_folds], strict=True):
        assert (model.info.network, model.info.second_network) == ("axial", "three-plane")
        assert model.info.patients == given.info.patients
        for kept, network in zip(model.second_networks, given.networks, strict=True):
            assert torch.equal(kept.fine.weight, network.fine.weight)
    assert f"`three-plane`, from model {second.version}" in (tmp_path / "card.md").read_text("utf-8")


def test_a_second_opinion_that_saw_a_folds_validation_patients_is_refused(in_folds, tmp_path):
    other_folds = replace(IN_FOLDS, seed=1)
    assert assign_folds(FOLD_CASES, 2, other_folds.seed) != assign_folds(FOLD_CASES, 2, IN_FOLDS.seed)
    with pytest.raises(TrainingError, match="hold other patients"):
        train(FOLD_CASES, tmp_path, other_folds, second_opinion=in_folds)
    with pytest.raises(TrainingError, match="needs --folds"):
        train(FOLD_CASES, tmp_path, TINY, second_opinion=in_folds)


@cache
def examples_in(layout):
    committee = replace(load_model().committee, threshold=-np.inf)
    scan = make_phantom(vertebrae=4)
    sites = find_sites(scan.volume)
    return Examples.joined(
        [draw_examples(scan, sites, 0, [seed], ["round"], committee, layout) for seed in (0, 1)]
    )


@pytest.mark.parametrize("layout", [AXIAL_STACK, THREE_PLANES])
def test_true_examples_lie_on_their_masks_and_false_ones_do_not(layout):
    examples, middle = examples_in(layout), layout.pixels // 2
    on_lesion = examples.masks[:, :, len(layout.mask_sections) // 2, middle, middle] == 1
    assert on_lesion[examples.true].mean() > 0.8
    assert on_lesion[~examples.true].mean() < 0.02


def test_an_ignored_focus_is_neither_a_true_nor_a_false_example():
    scan = make_phantom(vertebrae=4)
    outlines = tuple(lesion.outline for lesion in scan.lesions)
    labelled, ignored, unlabelled = (
        draw_examples(each, find_sites(scan.volume), 0, [0], [], None, THREE_PLANES)
        for each in (scan, LabelledScan(scan.volume, ignored=outlines), LabelledScan(scan.volume))
    )
    assert labelled.true.any()
    assert not ignored.true.any()
    assert (labelled.lesion == FALSE).sum() <= len(ignored.lesion) < len(unlabelled.lesion)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_learns_to_score_lesions_above_false_detections(name):
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), NETWORKS[name]()
    examples, factors = examples_in(network.layout), learning_rate_factor(np.arange(40) / 40)
    # Another fold's patient, whose examples would spoil the weights if any were drawn.
    held_out = replace(examples, patches=np.full(examples.patches.shape, np.nan), case=examples.case + 1)
    train_steps(network, make_optimisers(network), [examples, held_out], [0], factors, rng)
    scores = score_views([network], examples.patches, draw_poses(rng, 4, network.layout)).mean(axis=1)
    assert np.median(scores[examples.true]) > np.percentile(scores[~examples.true], 80)
