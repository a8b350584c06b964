"""A message can be repeated under a new ID, and a series says whether commitment was asked for."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("deliveries", sa.Column("repeats", sa.Integer, nullable=False, server_default="0"))
    op.add_column("series", sa.Column("committed", sa.Boolean, nullable=False, server_default=sa.false()))
