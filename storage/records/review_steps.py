"""The steps of a review: who changed what, and what to go back to. Change them with the study locked."""

from dataclasses import asdict, dataclass, fields
from typing import Any

from sqlalchemy import Connection, insert, select, update

from storage.schema import review_steps


@dataclass(frozen=True)
class Step:
    edit: int
    """The review's count of edits after it."""
    user_name: str
    """Empty for the step in which the node carried an earlier review over."""
    reader: str
    """The user's full name."""
    what: str
    step_id: str = ""
    """Chosen by the caller, so that a step which is sent twice is taken once."""
    mark: int | None = None


def add(connection: Connection, review_id: int, step: Step, earlier_draft: dict[str, Any] | None) -> None:
    """A step with no `earlier_draft` cannot be undone."""
    values = asdict(step) | {"review_id": review_id, "earlier_draft": earlier_draft}
    connection.execute(insert(review_steps).values(values))


def steps_of(connection: Connection, review_id: int) -> tuple[tuple[Step, ...], Step | None]:
    """All of a review's steps, oldest first, and the one that an undo would take back."""
    columns = (review_steps.c[field.name] for field in fields(Step))
    query = select(review_steps.c.earlier_draft.is_not(None), *columns).filter_by(review_id=review_id)
    rows = [(can_undo, Step(*values)) for can_undo, *values in connection.execute(query.order_by("edit"))]
    return tuple(step for _, step in rows), next((step for can, step in reversed(rows) if can), None)


def undo(connection: Connection, review_id: int, step: Step) -> dict[str, Any]:
    """Record that a step has been taken back. Returns the draft as it was before it."""
    this = {"review_id": review_id, "edit": step.edit}
    draft: dict[str, Any] = connection.execute(
        select(review_steps.c.earlier_draft).filter_by(**this)
    ).scalar_one()
    connection.execute(update(review_steps).filter_by(**this).values(earlier_draft=None))
    return draft
