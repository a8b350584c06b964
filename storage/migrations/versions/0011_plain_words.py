"""Patients' words lose apostrophes and letters such as ø, and a job's history names a result in words."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

_LETTERS = {"ø": "o", "æ": "ae", "œ": "oe", "đ": "d", "ð": "d", "þ": "th", "ł": "l", "ħ": "h", "\u0131": "i"}
_APOSTROPHES = "'`\u2018\u2019\u02bb\u02bc"
_OUTCOMES = {
    ", no_findings: 0 lesions": ": no lesion found",
    ", no_findings:": ": no lesion found,",
    ", findings: 1 lesions": ": 1 lesion",
    ", findings:": ":",
    ", not_analysed:": ": not analysed:",
}


def upgrade() -> None:
    series = sa.table("series", sa.column("patient_words", sa.Text))
    plain = _replaced(series.c.patient_words, _LETTERS | dict.fromkeys(_APOSTROPHES, ""))
    op.execute(sa.update(series).where(series.c.patient_words != plain).values(patient_words=plain))
    events = sa.table("events", sa.column("kind"), sa.column("detail", sa.Text))
    detail = sa.literal("result ").concat(_replaced(events.c.detail, _OUTCOMES))
    op.execute(sa.update(events).where(events.c.kind == "result").values(detail=detail))


def _replaced(text: sa.ColumnElement[str], replacements: dict[str, str]) -> sa.ColumnElement[str]:
    for old, new in replacements.items():
        text = sa.func.replace(text, old, new)
    return text
