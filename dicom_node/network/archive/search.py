"""Finding all the CT studies that match, in an archive that may cap its answers without saying so.

An answer is believed whole only if it is shorter than another from the same archive. Otherwise its dates,
and then its times of day, are split, and each part is asked for again.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import pairwise

from pydantic import BaseModel

from dicom_node.network.archive.interface import Archive
from dicom_node.network.query import UID, NoAnswer, SeriesCount, series_counts, series_keys
from dicom_node.reading.headers.header import Identity
from storage.queues.pulls import Wanted

EARLIEST, LATEST = date(1900, 1, 1), date(2200, 1, 1)
_LAST_S = 24 * 3600 - 1
# Limits are set by people, so a full answer of such a length is taken for one.
_ROUND_NUMBER = 50
_IDENTITY = {
    "PatientID": "patient_id",
    "IssuerOfPatientID": "issuer_of_patient_id",
    "PatientBirthDate": "patient_birth_date",
    "PatientSex": "patient_sex",
    "AccessionNumber": "accession_number",
}


class FoundStudy(BaseModel, frozen=True):
    study_uid: str
    study_date: str
    """YYYYMMDD, or empty."""
    study_time: str
    identity: Identity
    """Without the name. What the archive does not give is empty."""
    modalities: tuple[str, ...]
    """Empty if the archive does not say."""

    @property
    def day(self) -> date | None:
        with suppress(ValueError):
            return date.fromisoformat(self.study_date)
        return None

    @property
    def second_of_day(self) -> int | None:
        digits = self.study_time.replace(":", "").partition(".")[0]
        if not re.fullmatch(r"([0-9]{2}){1,3}", digits):
            return None
        return int(digits[:2]) * 3600 + int(digits[2:4] or 0) * 60 + int(digits[4:] or 0)


@dataclass(frozen=True)
class Found:
    studies: list[FoundStudy]
    """Oldest first."""
    doubt: str | None
    """Why some may be missing."""


def find_ct_studies(archive: Archive, wanted: Wanted) -> Found:
    """The studies that match exactly, and hold CT or may do. Raises `NoAnswer` or `Unreachable`."""
    search = _Search(archive, wanted)
    search.run(_Period(wanted.first_date or EARLIEST, wanted.last_date or LATEST))
    studies = [study for study in search.found.values() if _is_wanted(study, wanted)]
    return Found(sorted(studies, key=lambda study: (study.study_date, study.study_time)), search.doubt())


def list_ct_series(archive: Archive, study_uid: str) -> list[SeriesCount]:
    """A study's series that are CT, or may be. That leaves out every result of the node's own."""
    matches = archive.find("SERIES", series_keys(study_uid))
    if matches.cut_short:
        raise NoAnswer(matches.cut_short)
    listed = sorted(series_counts(matches.found, study_uid), key=lambda each: each.instances)
    # An archive lists a series once for each place that holds some of it.
    return list({each.series_uid: each for each in listed if each.modality in ("CT", "")}.values())


@dataclass(frozen=True)
class _Period:
    """Some days, or some of the seconds of one day. Both ends belong to it."""

    first: date
    last: date
    first_s: int = 0
    last_s: int = _LAST_S

    def keys(self) -> dict[str, str]:
        dates = "-".join(dict.fromkeys(day.isoformat().replace("-", "") for day in (self.first, self.last)))
        # It goes on to the next second, or a time with a fraction would fall between two periods.
        times = f"{_clock(self.first_s)}-{_clock(self.last_s + 1) if self.last_s < _LAST_S else ''}"
        return {
            "StudyDate": "" if (self.first, self.last) == (EARLIEST, LATEST) else dates,
            "StudyTime": "" if (self.first_s, self.last_s) == (0, _LAST_S) else times,
        }

    def split(self, studies: Sequence[FoundStudy]) -> list["_Period"]:
        """Parts that share these studies out. None if it cannot be split, or the archive ignores its ends."""
        days = [study.day for study in studies if study.day]
        seconds = [study.second_of_day for study in studies if study.second_of_day is not None]
        if not all(self.first <= day <= self.last for day in days):
            return []
        if self.first < self.last and (days or not studies):
            spans = _split(0, (self.last - self.first).days, [(day - self.first).days for day in days])
            return [_Period(self.first + timedelta(low), self.first + timedelta(high)) for low, high in spans]
        if not all(self.first_s <= second <= self.last_s + 1 for second in seconds):
            return []
        inside = [second for second in seconds if second <= self.last_s]
        if self.first_s == self.last_s or not (inside or (not studies and self.last_s - self.first_s > 600)):
            return []
        return [
            replace(self, first_s=low, last_s=high) for low, high in _split(self.first_s, self.last_s, inside)
        ]


def _split(low: int, high: int, values: Sequence[int]) -> list[tuple[int, int]]:
    """Split a range at the median of the values, or round them if they are all the same, or else in half."""
    distinct = sorted(set(values))
    middle = distinct[len(distinct) // 2] if distinct else (low + high + 1) // 2
    starts = sorted({low, middle, high + 1, *([middle + 1] if len(distinct) == 1 else [])})
    return [(start, following - 1) for start, following in pairwise(starts)]


def _clock(second: int) -> str:
    return f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"


@dataclass
class _Search:
    archive: Archive
    wanted: Wanted
    found: dict[str, FoundStudy] = field(default_factory=dict)
    _longest: int = 1
    _limits: set[int] = field(default_factory=set)
    """The lengths of the answers that turned out to be capped."""
    _unchecked: list[tuple[_Period, int]] = field(default_factory=list)

    def run(self, period: _Period) -> set[str]:
        """Search a period, and return the UIDs of its studies."""
        keys = (
            dict.fromkeys(["StudyInstanceUID", *_IDENTITY], "") | period.keys() | {"ModalitiesInStudy": "CT"}
        )
        keys |= {
            "PatientID": _literal(self.wanted.patient_id),
            "AccessionNumber": _literal(self.wanted.accession),
        }
        matches = self.archive.find("STUDY", keys)
        studies = [_study(match) for match in matches.found if UID.fullmatch(match["StudyInstanceUID"])]
        self.found |= {study.study_uid: study for study in studies}
        uids, length = {study.study_uid for study in studies}, len(matches.found)
        self._longest = max(self._longest, length)
        if not matches.cut_short and (length <= 1 or length < self._longest):
            return uids
        parts = period.split(studies)
        # Some archives refuse a query with too many matches outright. No one patient has that many.
        if matches.cut_short and not studies and not (parts and self.wanted.is_backfill):
            raise NoAnswer(matches.cut_short)
        in_parts = {uid for part in parts for uid in self.run(part)}
        if matches.cut_short or in_parts - uids:
            self._limits.add(length)
        if not uids <= in_parts:
            self._unchecked.append((period, length))
        return uids | in_parts

    def doubt(self) -> str | None:
        capped = [
            (period, length)
            for period, length in self._unchecked
            if length in self._limits or (length and length % _ROUND_NUMBER == 0)
        ]
        if not capped:
            return None
        days = ", ".join(
            dict.fromkeys(str(period.first) for period, _ in capped if period.first == period.last)
        )
        return (
            f"studies{f' of {days}' if days else ''} may be missing: the archive seems to give at most "
            f"{capped[0][1]} matches, and its dates and times do not tell them apart"
        )


def _literal(text: str) -> str:
    """DICOM cannot escape a wildcard or a separator, so each is sent as "any one character"."""
    return re.sub(r"[*\\,]", "?", text)


def _study(match: dict[str, str]) -> FoundStudy:
    return FoundStudy(
        study_uid=match["StudyInstanceUID"],
        study_date=re.sub(r"[^0-9]", "", match["StudyDate"])[:8],
        study_time=match["StudyTime"],
        identity=Identity(**{name: match[keyword] for keyword, name in _IDENTITY.items()}),
        modalities=tuple(re.findall(r"\w+", match["ModalitiesInStudy"].upper())),
    )


def _is_wanted(study: FoundStudy, wanted: Wanted) -> bool:
    """Archives match loosely, and ignore the keys that they do not support."""
    who, day = study.identity, study.day
    is_dated = wanted.first_date or wanted.last_date
    return (
        wanted.patient_id in ("", who.patient_id)
        and wanted.accession in ("", who.accession_number)
        and (not is_dated or bool(day and (wanted.first_date or day) <= day <= (wanted.last_date or day)))
        and (not study.modalities or "CT" in study.modalities)
    )
