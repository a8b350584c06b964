"""A delivery can be withheld, or wait for storage commitment; and instances are looked up by their UID."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    with op.batch_alter_table("deliveries") as table:
        table.drop_constraint(op.f("ck_deliveries_state"), type_="check")
        table.create_check_constraint(
            "state", "state IN ('open', 'unsigned', 'withheld', 'sent', 'refused', 'cancelled')"
        )
        table.add_column(sa.Column("confirmed", sa.JSON, nullable=False, server_default="[]"))
        table.add_column(sa.Column("transaction_uid", sa.Text))
        table.add_column(sa.Column("commitment_report", sa.Text))
    op.create_index("ix_instances_sop_uid", "instances", ["sop_uid"])
