"""Takes an erased patient out of the audit trail. The entries stay, with who did what and when."""

import re
from collections.abc import Collection, Iterable, Iterator

from sqlalchemy import Connection, bindparam, exists, func, select, update

from storage.records.audit import PATIENT_COLUMNS, SEARCHES
from storage.records.words import fold
from storage.schema import audit, series, studies

ERASED_SEARCH = "named a patient who has been erased"

_NO_PATIENT = dict.fromkeys((*PATIENT_COLUMNS, "patient_words"), "")
# The parts of a search's detail that name nobody. Else the patient ID 1 would blank "pull 1" and "job 1".
_IMPERSONAL = re.compile(
    r"^pull \d+ from [^:]*"
    r"|(^|[,:] )(q|patient|accession) "
    r"|(^|[,:] )(state|review|refused_by|study|job|user|date|since|until|limit|offset) [^,]*"
)


def count_naming(connection: Connection, patient_id: str) -> int:
    return connection.execute(select(func.count()).where(audit.c.patient_id == patient_id)).scalar_one()


def forget_patient(
    connection: Connection,
    patient_id: str,
    study_uids: Collection[str],
    names_and_accessions: Iterable[tuple[str, str]] = (),
) -> int:
    """Blank the patient in the entries that have this ID or these studies, and in searches. Returns how many.

    Call this after deleting the patient's series. An entry that names one which is left is another patient's.
    """
    names_series = exists().where(
        series.c.study_id == studies.c.id,
        studies.c.study_uid == audit.c.study_uid,
        *(series.c[name] == audit.c[name] for name in PATIENT_COLUMNS),
    )
    has_id = audit.c.patient_id == patient_id
    recorded = select(*audit.c["patient_name", "accession"]).where(has_id, ~names_series).distinct()
    known_as = {patient_id}
    for name, accession in (*names_and_accessions, *connection.execute(recorded)):
        known_as |= {accession, *_spellings(name)}
    names_anyone = (audit.c.patient_id + audit.c.patient_name + audit.c.accession) != ""
    theirs = update(audit).where(has_id | audit.c.study_uid.in_(study_uids), names_anyone, ~names_series)
    blanked = set(connection.scalars(theirs.values(_NO_PATIENT).returning(audit.c.id)))
    return len(blanked.union(_forget_searches(connection, known_as)))


def _spellings(name: str) -> Iterator[str]:
    """The family name, alone and run together with the given one. A given name alone tells of nobody."""
    for family, given, *_ in (f"{script}^".split("^") for script in name.split("=")):
        words = fold(f"{family} {given}").replace("-", " ").split()
        # Without a `^`, any of its words may be the family name.
        yield from (word for word in fold(family).replace("-", " ").split() if len(word) > 1)
        yield from (family, "".join(words))


def _forget_searches(connection: Connection, known_as: set[str]) -> list[int]:
    """Returns the IDs of the entries."""
    either = "|".join(re.escape(word) for each in known_as if (word := fold(each).strip()))
    names_patient = re.compile(rf"(?<!\w)({either})(?!\w)")
    searches = select(*audit.c["id", "detail"]).where(
        audit.c.action.in_(SEARCHES), audit.c.detail.not_in(("", ERASED_SEARCH))
    )
    rows = connection.execute(searches) if either else ()
    theirs = [row.id for row in rows if names_patient.search(fold(_IMPERSONAL.sub(" ", row.detail)))]
    if theirs:
        blank = update(audit).where(audit.c.id == bindparam("entry"))
        connection.execute(
            blank.values(detail=ERASED_SEARCH, **_NO_PATIENT), [{"entry": each} for each in theirs]
        )
    return theirs
