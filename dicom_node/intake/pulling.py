"""Starting and cancelling a pull, as the command and the console do."""

from dataclasses import replace
from datetime import date

from sqlalchemy import Connection

from dicom_node.config.settings import Settings
from storage.queues import pulls
from storage.queues.pulls import Progress, Wanted
from storage.records import audit
from storage.records.audit import Actor
from storage.records.studies import StudyTags

_LONGEST_TEXT = 64  # PS3.5 6.2, VR LO


class BadPull(ValueError):
    """The message says what to change."""


def checked(settings: Settings, archive: str, wanted: Wanted) -> Wanted:
    """The studies wanted, with an open end of a backfill set to today. Raises `BadPull`."""
    if archive not in settings.archives:
        known = f"the peers to pull from are {', '.join(settings.archives)}"
        advice = known if settings.archives else "give a peer a port or a dicomweb table"
        raise BadPull(f"nothing can be pulled from {archive!r}: {advice}")
    wanted = replace(wanted, accession=wanted.accession.strip(), patient_id=wanted.patient_id.strip())
    if any(
        len(text) > _LONGEST_TEXT or not text.isprintable() for text in (wanted.accession, wanted.patient_id)
    ):
        raise BadPull(f"an accession number or a patient ID has at most {_LONGEST_TEXT} printable characters")
    if wanted.is_backfill:
        if wanted.first_date is None:
            raise BadPull("give an accession number, a patient ID, or a first date")
        wanted = replace(wanted, last_date=wanted.last_date or date.today())
    if wanted.first_date and wanted.last_date and wanted.first_date > wanted.last_date:
        raise BadPull("the first date is after the last")
    if any(day and not 1900 < day.year < 2200 for day in (wanted.first_date, wanted.last_date)):
        raise BadPull("a date must lie between the years 1901 and 2199")
    return wanted


def start_pull(
    connection: Connection, settings: Settings, actor: Actor, archive: str, wanted: Wanted, *, deliver: bool
) -> Progress:
    wanted = checked(settings, archive, wanted)
    pull_id = pulls.add(connection, archive, wanted, deliver=deliver, user_name=actor.name)
    asked = StudyTags("", wanted.patient_id, accession=wanted.accession)
    audit.record(
        connection, actor, audit.PULLED, detail=f"pull {pull_id} from {archive}: {wanted}", study=asked
    )
    return pulls.progress(connection, pull_id)[0]


def cancel_pull(connection: Connection, actor: Actor, pull_id: int) -> Progress | None:
    """None if there is no such pull."""
    pulls.cancel(connection, pull_id)
    for progress in pulls.progress(connection, pull_id):
        audit.record(connection, actor, "cancelled a pull", detail=f"pull {pull_id}")
        return progress
    return None
