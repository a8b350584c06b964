"""A review keeps its steps, and says whether it has changed since it was signed off."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column(
        "reviews", sa.Column("unsent_changes", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "review_steps",
        sa.Column("id", _Id, primary_key=True),
        sa.Column("review_id", _Id, sa.ForeignKey("reviews.id", ondelete="CASCADE"), nullable=False),
        sa.Column("edit", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("user_name", "reader", "what", "step_id")),
        sa.Column("mark", sa.Integer()),
        sa.Column("earlier_draft", sa.JSON(none_as_null=True)),
        sa.UniqueConstraint("review_id", "edit"),
    )
    reviews = sa.table(
        "reviews",
        sa.column("id"),
        sa.column("signed_at"),
        sa.column("draft", sa.JSON),
        sa.column("signed", sa.JSON),
        sa.column("unsent_changes", sa.Boolean),
    )
    for row in op.get_bind().execute(sa.select(reviews).where(reviews.c.signed_at.is_not(None))).all():
        if row.draft != row.signed:
            op.execute(sa.update(reviews).where(reviews.c.id == row.id).values(unsent_changes=True))
