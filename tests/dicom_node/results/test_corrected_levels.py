from dataclasses import replace

import pytest

from dicom_node.results.document.corrected_levels import Count, Recount
from pipeline.findings import Vertebra
from tests.dicom_node.results.examples import findings_of
from tests.dicom_node.results.test_marks import VOLUME, composed


@pytest.mark.parametrize(
    ("before", "count", "after"),
    [
        ("T12 L1 L2", Count(1, "T12"), "T11 T12 L1"),
        ("? ? ?", Count(2, "T1"), "C6 C7 T1"),
        ("? T1 T2 | T6 ?", Count(0, "T1"), "T1 T2 T3 T7 ?"),
        ("? ? ? | ? ?", Count(3, "L4"), "? ? ? L4 L5"),
        ("S4 S5", Count(0, "S5"), "S5 ?"),
        ("?", Count(0, "L1"), "L1"),
    ],
)
def test_a_count_names_the_vertebrae_up_to_a_gap_and_moves_the_names_beyond_it(before, count, after):
    vertebrae = tuple(
        Vertebra((0, 0, -25 * at), None if name == "?" else name, None)
        for at, name in enumerate(before.split())
        if name != "|"
    )
    (series,) = Recount(composed(replace(findings_of(VOLUME), vertebrae=vertebrae)), count).series
    assert " ".join(each.level or "?" for each in series.findings.vertebrae) == after
