"""Searching archives that cap their answers in each of the ways that real ones do."""

import random
from dataclasses import dataclass
from datetime import date

import pytest

from dicom_node.network.archive.search import find_ct_studies
from dicom_node.network.query import Matches, NoAnswer
from storage.queues.pulls import Wanted

MARCH = Wanted(first_date=date(2025, 3, 1), last_date=date(2025, 3, 31))


@dataclass
class CappedArchive:
    studies: list[tuple[str, str]]
    """Dates and times."""
    cap: int
    over_the_cap: str = "says nothing"
    matches_time: bool = True
    queries: int = 0

    def find(self, level, keys):
        self.queries += 1
        found = [
            dict.fromkeys(keys, "") | {"StudyInstanceUID": f"1.{at}", "StudyDate": day, "StudyTime": time}
            for at, (day, time) in enumerate(self.studies)
            if is_within(day, keys["StudyDate"])
            and (is_within(time, keys["StudyTime"]) or not self.matches_time)
        ]
        if len(found) <= self.cap or self.over_the_cap == "says nothing":
            return Matches(found[: self.cap])
        return Matches([] if self.over_the_cap == "refuses" else found[: self.cap], "status A700")


def is_within(value, wanted):
    low, dash, high = wanted.partition("-")
    return not wanted or (bool(value) and low <= value <= ((high or "9") if dash else low))


def busy_days(count, days):
    draw = random.Random(count)
    times = (
        f"{draw.randrange(24):02}{draw.randrange(60):02}{draw.choice(['', '07', '59.5'])}"
        for _ in range(count)
    )
    return [(f"202503{draw.choice(days):02}", time) for time in times]


@pytest.mark.parametrize("over_the_cap", ["says nothing", "says so", "refuses"])
@pytest.mark.parametrize(("count", "days", "cap"), [(300, range(1, 32), 7), (120, [1, 31], 10), (3, [9], 2)])
def test_every_study_is_found_whatever_the_cap(over_the_cap, count, days, cap):
    found = find_ct_studies(CappedArchive(busy_days(count, days), cap, over_the_cap), MARCH)
    assert (len(found.studies), found.doubt) == (count, None)
    assert [study.study_date for study in found.studies] == sorted(
        study.study_date for study in found.studies
    )


def test_an_archive_with_no_cap_is_asked_three_times():
    archive = CappedArchive(busy_days(100, range(1, 32)), cap=1000)
    found = find_ct_studies(archive, MARCH)
    assert (len(found.studies), found.doubt, archive.queries) == (100, None, 3)


@pytest.mark.parametrize(
    "archive",
    [
        CappedArchive([*busy_days(20, [9]), ("20250310", "1200")], 7, matches_time=False),
        CappedArchive([("20250309", "")] * 60, 50),
        CappedArchive([("20250309", "120000")] * 9, 7, "says so"),
    ],
)
def test_a_day_that_cannot_be_split_is_named(archive):
    assert find_ct_studies(archive, MARCH).doubt.startswith("studies of 2025-03-09 may be missing")
    assert archive.queries < 20


def test_an_archive_that_refuses_every_query_is_soon_given_up():
    archive = CappedArchive([], -1, "refuses")
    with pytest.raises(NoAnswer, match="A700"):
        find_ct_studies(archive, MARCH)
    assert archive.queries < 20
