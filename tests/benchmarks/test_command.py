from importlib import import_module
from inspect import isgeneratorfunction

import pytest

from benchmarks import analysis, floor, inputs
from benchmarks.__main__ import main
from benchmarks.sections import SECTIONS
from benchmarks.table import Row


@pytest.mark.parametrize("name", SECTIONS)
def test_every_section_can_be_loaded(name):
    assert isgeneratorfunction(import_module(f"benchmarks.{name}").rows)


@pytest.mark.parametrize(
    ("target", "cells"),
    [
        ({}, ("", "", "")),
        ({"at_most": 3}, ("", "at most 3 s", "met")),
        ({"theirs": 0.25, "at_most": 9}, ("12.0x", "at most 9x", "**missed**")),
        ({"theirs": 1.5, "at_least": 2}, ("2.00x", "at least 2x", "met")),
        ({"theirs": 0, "at_least": 2}, ("", "at least 2x", "**missed**")),
    ],
)
def test_a_target_is_for_the_ratio_where_there_is_a_peer(target, cells):
    assert Row("what", "input", 3, **target).cells()[-3:] == cells


def test_a_section_runs_on_the_phantom_and_a_missed_target_fails_the_run(monkeypatch, capsys):
    for scan in ("usual", "with_lesions", "with_diffuse_disease"):
        monkeypatch.setattr(inputs.Inputs, scan, lambda self, *_: self.small())
    monkeypatch.setattr(floor, "ROUNDS", 1)
    monkeypatch.setattr(analysis, "MOST_GB", 0)
    assert main(["--only", "analysis"]) == 1
    said = capsys.readouterr()
    assert "| Warm worker, files to finished objects | phantom, " in said.out
    assert "Missed: That worker's peak memory" in said.err
