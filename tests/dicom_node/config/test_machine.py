import pytest

from dicom_node.config import machine


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/system.slice/a", {"system.slice/memory.max": "1000", "system.slice/a/memory.max": "max"}),
        ("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_limit_of_a_container_or_service_is_the_machines_memory(tmp_path, monkeypatch, own, files):
    for name, content in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    assert machine.memory_bytes() == 1000


@pytest.mark.parametrize(
    ("cores", "gb", "workers"), [(1, 8, 1), (2, 4, 2), (2, 2, 1), (2, 1, 1), (64, 256, 4)]
)
def test_there_is_a_worker_for_each_core_that_memory_allows(monkeypatch, cores, gb, workers):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(machine, "memory_bytes", lambda: gb * 10**9)
    assert machine.default_workers() == workers
