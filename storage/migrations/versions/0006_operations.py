"""Deletes that the store refused, audit entries to be forwarded, and studies restored from a backup."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("trash", sa.Column("series_id", sa.BigInteger().with_variant(sa.Integer, "sqlite")))
    op.add_column("trash", sa.Column("error", sa.Text))
    op.add_column("studies", sa.Column("restored_at", sa.Double))

    op.add_column("audit", sa.Column("forward_at", sa.Double))
    op.execute("UPDATE audit SET forward_at = at")
    due = sa.text("forward_at IS NOT NULL")
    op.create_index("ix_audit_forward_at", "audit", ["forward_at"], sqlite_where=due, postgresql_where=due)
