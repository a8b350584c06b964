"""A user can be known to an OpenID provider, and an audit entry names its patient."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_PATIENT = ("patient_id", "patient_name", "patient_words", "accession")


def upgrade() -> None:
    op.add_column("users", sa.Column("subject", sa.Text))
    op.create_index("ix_users_subject", "users", ["subject"], unique=True)
    for name in _PATIENT:
        op.add_column("audit", sa.Column(name, sa.Text, nullable=False, server_default=""))
    _name_patients("series.id = audit.job_id AND studies.study_uid = audit.study_uid")
    # The detail of an upload of one study is "12 objects UID".
    uid = "substr(ltrim(audit.detail, '0123456789'), length(' objects ') + 1)"
    _name_patients(f"audit.action = 'uploaded' AND studies.study_uid = {uid}")


def _name_patients(condition: str) -> None:
    columns = ", ".join(("study_uid", *_PATIENT))
    match = f"FROM series JOIN studies ON studies.id = series.study_id WHERE {condition}"
    op.execute(
        f"UPDATE audit SET ({columns}) = (SELECT {columns} {match} ORDER BY series.id LIMIT 1)"
        f" WHERE EXISTS (SELECT 1 {match})"
    )
