"""The console's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("id", _Id, primary_key=True),
        sa.Column(
            "series_id", _Id, sa.ForeignKey("series.id", ondelete="CASCADE"), nullable=False, index=True
        ),
        sa.Column(
            "result_id", _Id, sa.ForeignKey("results.id", ondelete="CASCADE"), nullable=False, unique=True
        ),
        sa.Column("draft", sa.JSON(), nullable=False),
        sa.Column("signed", sa.JSON()),
        sa.Column("signed_at", sa.Double()),
        sa.Column("signed_result_id", _Id, sa.ForeignKey("results.id", ondelete="SET NULL"), index=True),
        sa.Column("files", sa.JSON(), nullable=False),
        *_texts("images", "scanner", "month"),
        *(
            sa.Column(name, sa.Integer(), nullable=False)
            for name in ("edits", "reported", "accepted", "raised", "added")
        ),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), primary_key=True),
        *_texts("full_name", "role", "password_hash"),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.CheckConstraint("role IN ('reader', 'administrator')", name=op.f("ck_users_role")),
    )
    op.create_table(
        "credentials",
        sa.Column("id", _Id, primary_key=True),
        sa.Column("user_name", sa.Text(), sa.ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
        *_texts("kind", "label"),
        sa.Column("digest", sa.Text(), nullable=False, unique=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.CheckConstraint("kind IN ('session', 'token')", name=op.f("ck_credentials_kind")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "audit",
        sa.Column("id", _Id, primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False, index=True),
        *_texts("address", "action", "detail"),
        sa.Column("job_id", _Id, index=True),
        sa.Column("study_uid", sa.Text()),
    )
