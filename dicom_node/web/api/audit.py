"""API routes that search and export the audit trail."""

from collections.abc import Iterator
from dataclasses import astuple
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, Field

from dicom_node.web.api.csv_export import csv_response
from dicom_node.web.api.fields import MAX_ID, EmptyAsNone, with_century
from dicom_node.web.auth.account_rules import user_name
from dicom_node.web.caller import Administrator
from dicom_node.web.console import TheConsole
from storage.clock import iso
from storage.records import audit
from storage.records.audit import AuditEntry

router = APIRouter(prefix="/api", tags=["audit"])

_LONGEST_PAGE = 5000

Number = Annotated[Annotated[int, Field(ge=1, le=MAX_ID)] | None, EmptyAsNone]
Typed = Annotated[str, Field(max_length=200), AfterValidator(lambda text: text.replace("\0", "").strip())]
_IN_RANGE = Field(ge=date(1971, 1, 1), le=date(2999, 12, 31))
Day = Annotated[Annotated[date, AfterValidator(with_century), _IN_RANGE] | None, EmptyAsNone]


class AuditFilter(BaseModel):
    patient: Typed = Field(default="", description="Parts of a name or an ID.")
    accession: Typed = Field(default="", description="Part of an accession number.")
    study: Typed = Field(default="", description="A study's UID.")
    job: Number = Field(default=None, description="Also finds the upload of the job's study.")
    user: Annotated[Typed, AfterValidator(user_name)] = ""
    since: Day = Field(default=None, description="The first day, in the node's time zone.")
    until: Day = Field(default=None, description="The last day.")
    refused: bool = Field(default=False, description="Only failed logins and refused requests.")
    before: Number = Field(default=None, description="The last ID of the previous page.")
    limit: int = Field(default=100, ge=1, le=_LONGEST_PAGE)

    def __str__(self) -> str:
        given = self.model_dump(mode="json", exclude_defaults=True, exclude={"before", "limit"})
        return ", ".join(name if value is True else f"{name} {value}" for name, value in given.items())


def _find(console: TheConsole, wanted: AuditFilter) -> list[AuditEntry]:
    with console.database.reading() as connection:
        return audit.entries(connection, audit.Search(**wanted.model_dump(exclude={"limit"})), wanted.limit)


@router.get("/audit")
def list_audit(
    caller: Administrator, console: TheConsole, wanted: Annotated[AuditFilter, Query()]
) -> list[AuditEntry]:
    """Who saw and changed what, newest first."""
    found = _find(console, wanted)
    console.access_log.record(caller.actor, audit.READ_TRAIL, detail=str(wanted))
    return found


@router.get("/audit.csv")
def export_audit(
    caller: Administrator, console: TheConsole, wanted: Annotated[AuditFilter, Query()]
) -> Response:
    """Export every entry that matches, as CSV."""
    with console.database.writing() as connection:
        audit.record(connection, caller.actor, audit.EXPORTED_TRAIL, detail=str(wanted))

    def rows() -> Iterator[tuple[object, ...]]:
        page = wanted.model_copy(update={"limit": _LONGEST_PAGE})
        while found := _find(console, page):
            yield from ((entry.id, iso(entry.at), *astuple(entry)[2:]) for entry in found)
            page = page.model_copy(update={"before": found[-1].id})

    return csv_response("audit", list(AuditEntry.__annotations__), rows())
