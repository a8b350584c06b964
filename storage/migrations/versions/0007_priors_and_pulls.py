"""Priors, pulls and priorities. No study that is already here looks for a prior, so no result is revised."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _create_queue(name: str, *own: Any) -> None:
    op.create_table(
        name,
        sa.Column("id", _Id, primary_key=True),
        *_required(sa.Text(), "archive", "patient_id", "state"),
        *_required(sa.Integer(), "priority", "token", "failures"),
        *_required(sa.Boolean(), "claimed"),
        *_required(sa.Double(), "created_at"),
        sa.Column("due_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("error", sa.Text()),
        *own,
        sa.CheckConstraint("state IN ('open', 'done', 'failed', 'cancelled')", name=op.f(f"ck_{name}_state")),
        sa.CheckConstraint("(state = 'open') = (due_at IS NOT NULL)", name=op.f(f"ck_{name}_due")),
        sqlite_autoincrement=True,
    )
    op.create_index(f"ix_{name}_due_at", name, ["due_at"], **_where("due_at IS NOT NULL"))


def upgrade() -> None:
    for table in ("studies", "jobs", "builds"):
        op.add_column(table, sa.Column("priority", sa.Integer(), nullable=False, server_default="0"))
    for column in (
        sa.Column("origin", sa.Text()),
        sa.Column("seeks_prior", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("awaits_prior_since", sa.Double()),
        sa.Column("refused_priors", sa.JSON(), nullable=False, server_default="{}"),
    ):
        op.add_column("studies", column)
    op.execute("UPDATE studies SET origin = 'pushed' WHERE id IN (SELECT study_id FROM series WHERE has_ct)")
    op.create_index("ix_series_patient_id", "series", ["patient_id"])
    op.add_column("results", sa.Column("prior_study_uid", sa.Text()))
    op.create_index("ix_results_prior_study_uid", "results", ["prior_study_uid"])
    op.drop_index("ix_jobs_model_settings_due_at")
    op.create_index(
        "ix_jobs_model_settings_priority_due_at",
        "jobs",
        ["model", "settings", "priority", "due_at"],
        **_where("due_at IS NOT NULL"),
    )

    _create_queue(
        "prior_queries",
        sa.Column("study_id", _Id, sa.ForeignKey("studies.id", ondelete="CASCADE"), nullable=False),
        *_required(sa.Text(), "before_date"),
        *_required(sa.JSON(), "answer"),
        sa.UniqueConstraint("study_id", "patient_id", "before_date", "archive"),
    )
    _create_queue(
        "pulls",
        *_required(sa.Text(), "accession", "user_name"),
        *(sa.Column(name, sa.Date()) for name in ("first_date", "last_date", "searched_until")),
        *_required(sa.Boolean(), "deliver"),
        sa.Column("doubt", sa.Text()),
    )
    _create_queue(
        "fetches",
        sa.Column("pull_id", _Id, sa.ForeignKey("pulls.id", ondelete="CASCADE")),
        *_required(sa.Text(), "study_uid", "study_date"),
        *_required(sa.Boolean(), "started", "names_originator"),
        sa.Column("moved_until", sa.Double()),
        sa.UniqueConstraint("pull_id", "study_uid"),
    )
    for name in ("study_uid", "patient_id"):
        op.create_index(f"ix_fetches_{name}", "fetches", [name])
