import json
import shutil

import pytest
import safetensors.numpy

from pipeline.model import load_model
from pipeline.model.folder import save_model
from pipeline.model.info import SHIPPED_MODEL, ModelError, read_model_info


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED_MODEL, tmp_path / "model")


def test_the_shipped_model_is_small_has_seven_svms_and_is_what_its_version_says(tmp_path):
    model = load_model()
    assert sum(path.stat().st_size for path in SHIPPED_MODEL.iterdir()) < 10_000_000
    assert len(model.committee.members) == 7
    assert save_model(model, tmp_path).version == model.version
    assert model.version == json.loads((SHIPPED_MODEL / "model.json").read_text())["version"]
    assert model.version in (SHIPPED_MODEL / "card.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["model.json", "network.safetensors", "committee.safetensors"])
def test_a_missing_or_cut_file_is_a_clear_error(folder, name):
    path = folder / name
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(ModelError, match="damaged"):
        load_model(folder)
    path.unlink()
    with pytest.raises(ModelError, match=name):
        load_model(folder)


def test_a_later_format_is_refused_rather_than_misread(folder):
    path = folder / "model.json"
    path.write_text(json.dumps({**json.loads(path.read_text("utf-8")), "format": 3}))
    with pytest.raises(ModelError, match="later version of spinecad: format"):
        load_model(folder)


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))


@pytest.mark.parametrize(
    "change",
    [{"threshold": 0.123}, {"committee_threshold": 0}, {"calibration": [1, 0]}, {"views": 3}],
    ids=str,
)
def test_an_edited_setting_gives_another_version(folder, change):
    edit(folder, **change)
    assert read_model_info(folder).version == load_model(folder).version != read_model_info().version


@pytest.mark.parametrize("name", ["network.safetensors", "committee.safetensors"])
def test_other_weights_give_another_version(folder, name):
    arrays = safetensors.numpy.load_file(folder / name)
    largest = max(arrays, key=lambda key: arrays[key].size)
    safetensors.numpy.save_file(arrays | {largest: -arrays[largest]}, folder / name)
    assert read_model_info(folder).version == load_model(folder).version != read_model_info().version


def test_the_layout_of_the_description_and_the_version_written_in_it_play_no_part(folder):
    edit(folder, version="mine")
    assert read_model_info(folder) == read_model_info()
