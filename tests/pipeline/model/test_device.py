import pytest
import torch

from pipeline.model import device, load_model


@pytest.fixture
def listed_gpu(monkeypatch):
    """torch lists a GPU. There is none, so the first thing that is put on it fails."""
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device.gpu_fault.cache_clear()
    yield
    device.gpu_fault.cache_clear()


def test_with_a_gpu_that_cannot_be_used_the_model_is_on_the_cpu_and_that_is_logged_once(listed_gpu, caplog):
    for _ in range(2):
        model = load_model()
        assert {each.device.type for network in model.networks for each in network.parameters()} == {"cpu"}
    assert caplog.messages == [f"The GPU cannot be used, so the CPU is: {device.gpu_fault()}"]


def test_a_device_that_works_passes_the_trial_and_is_used(listed_gpu, monkeypatch):
    try_kernels = device._try_kernels
    monkeypatch.setattr(device, "_try_kernels", lambda _: try_kernels(torch.device("cpu")))
    assert (device.best_device().type, device.gpu_fault()) == ("cuda", None)
