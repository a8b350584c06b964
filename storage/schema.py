"""The tables. A change here needs a migration; a test compares the two.

Times are seconds since 1970 on the database's clock. Whoever changes a study's series, jobs or results locks
the study's row first, so those changes happen one at a time.
"""

import secrets
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

REVISION = "0012"
"""The newest migration."""

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite numbers rows by itself only in a column declared INTEGER, which holds 64 bits there.
_Id = BigInteger().with_variant(Integer, "sqlite")


class _Text(TypeDecorator[str]):
    """Text with NUL characters removed: headers can hold them, and PostgreSQL cannot."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Any) -> str | None:
        return value and value.replace("\0", "")


def _id() -> Column[int]:
    return Column("id", _Id, primary_key=True)


def _owner(name: str, table: str, *, index: bool = True) -> Column[int]:
    return Column(name, _Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, index=index)


def _text(name: str) -> Column[str]:
    return Column(name, _Text, nullable=False, default="")


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, default=False)


def _count(name: str) -> Column[int]:
    return Column(name, Integer, nullable=False, default=0)


def _lease() -> list[Column[Any]]:
    """See `storage.queues.leases`."""
    # SQLite gives a deleted row's number to the next, which a lease on the deleted row must not fit.
    token = Column("token", Integer, nullable=False, default=lambda: secrets.randbelow(2**30))
    return [Column("due_at", Double), token, _flag("claimed")]


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


def _archive_queue(name: str, *own: Any) -> Table:
    """A table of requests to archives. See `storage.queues.archive_requests`."""
    return Table(
        name,
        metadata,
        _id(),
        _text("archive"),  # the name of a peer
        _text("patient_id"),
        _count("priority"),
        Column("state", _Text, nullable=False),
        *_lease(),
        _count("failures"),
        Column("error", _Text),
        Column("created_at", Double, nullable=False),
        Column("ended_at", Double),
        *own,
        CheckConstraint("state IN ('open', 'done', 'failed', 'cancelled')", name="state"),
        CheckConstraint("(state = 'open') = (due_at IS NOT NULL)", name="due"),
        Index(None, "due_at", **_where("due_at IS NOT NULL")),
        sqlite_autoincrement=True,
    )


studies = Table(
    "studies",
    metadata,
    _id(),
    Column("study_uid", _Text, nullable=False, unique=True),
    _text("description"),
    # Each `instances.identity` that the sender has since corrected. No result is sent under one of them.
    Column("retired_identities", JSON, nullable=False, default=[]),
    Column("plan_at", Double),  # when to plan the study next; null while nothing is awaited
    Column("changed_at", Double, nullable=False, index=True),
    _flag("keep"),  # exempt from retention
    Column("image_counts", JSON),  # the sender's answer to C-FIND: the images of each CT series, by UID
    Column("counted_at", Double),  # when the sender was last asked, whether or not it answered
    Column("restored_at", Double),  # see `storage.queues.restored`
    Column("origin", _Text),  # a `studies.Origin`; null until CT comes
    _count("priority"),  # see `storage.priorities`; its jobs and builds have a copy
    _flag("seeks_prior"),  # its result was made with priors switched on, so one that comes late may revise it
    Column("awaits_prior_since", Double),
    Column("refused_priors", JSON, nullable=False, default={}),  # each `priors.Refusal`, by study UID
    Index(None, "plan_at", **_where("plan_at IS NOT NULL")),
)

series = Table(
    "series",
    metadata,
    _id(),
    _owner("study_id", "studies"),
    _text("series_uid"),
    # As its own images give them: series that share a study UID may name different patients.
    _text("patient_id"),
    _text("patient_name"),
    _text("patient_words"),  # ID and name, folded for searching
    _text("accession"),
    _text("study_date"),  # YYYYMMDD
    _text("modality"),
    _text("description"),
    _text("sender"),
    _count("instances"),
    Column("first_image_at", Double, nullable=False),
    Column("last_image_at", Double, nullable=False),
    _flag("settled"),  # no more images are expected
    Column("choice", _Text, nullable=False, default="pending"),
    Column("reason", _Text),
    # Its result still describes the study, and may be sent. In a mere prior: its analysis is finished.
    _flag("deliverable"),
    Column("result_id", _Id, index=True),  # the published result that it is part of
    Column("fault", _Text),  # what has gone wrong in the node, and needs the administrator
    _flag("has_ct"),  # one of its instances has a CT SOP class
    # Since when it is known not to be axial CT, so that its files may go early. Null again once they have.
    Column("other_objects_since", Double),
    _flag("committed"),  # its sender has asked for storage commitment, so its files never go early
    CheckConstraint("choice IN ('pending', 'chosen', 'skipped', 'held')", name="choice"),
    UniqueConstraint("series_uid", "study_id"),
    Index(None, "study_date"),
    Index(None, "patient_id"),
    Index(None, "last_image_at", **_where("NOT settled")),
    Index(None, "other_objects_since", **_where("other_objects_since IS NOT NULL")),
    Index(None, "fault", **_where("fault IS NOT NULL")),
    # Users quote these numbers, so retention must not free one for another series.
    sqlite_autoincrement=True,
)

instances = Table(
    "instances",
    metadata,
    _id(),
    _owner("series_id", "series", index=False),
    _text("sop_uid"),  # with "@" and its position, if another slice came under the same UID first
    _text("sha256"),
    _text("file"),  # its key in the store; empty once retention has deleted the file
    _text("identity"),  # a digest of the patient's details and the study's UID
    Column("header", JSON, nullable=False),
    _flag("current"),  # false once other content has come under the same UID
    _text("transfer"),  # the association or upload that brought it last
    Column("last_arrived_at", Double, nullable=False, default=0),  # when that was, on the receiver's clock
    # The next three describe the SOP Instance UID, so a new version takes them over from the old one.
    _flag("released"),  # some transfer that brought it ended in good order, or went on to another study
    _text("first_transfer"),
    Column("arrived_at", Double, nullable=False),  # when it first came, on the receiver's clock
    _flag("damaged"),  # it came truncated or corrupt, so it never takes the place of a sound version
    _flag("lost"),  # its file is missing from the store, or no longer has its checksum
    UniqueConstraint("series_id", "sop_uid", "sha256"),
    Index(None, "series_id", "sop_uid", unique=True, **_where("current")),
    Index(None, "transfer"),
    Index(None, "first_transfer"),
    Index(None, "sop_uid"),
)

# Images that a sender offered and the node does not have. The study may have no row, so no foreign key.
losses = Table(
    "losses",
    metadata,
    _id(),
    _text("name"),  # the same in all rows about one image
    _text("study_uid"),  # each UID is empty where it is not known
    _text("series_uid"),
    _text("sop_uid"),
    _text("transfer"),
    _text("cause"),
    Column("arrived_at", Double, nullable=False),  # as in `instances`
    Column("noted_at", Double, nullable=False),
    _flag("released"),  # as in `instances`; copied there if a file that was set aside is indexed later
    CheckConstraint("cause IN ('refused', 'damaged')", name="cause"),
    UniqueConstraint("study_uid", "series_uid", "name"),
    Index(None, "transfer"),
)

jobs = Table(
    "jobs",
    metadata,
    _id(),
    _owner("series_id", "series", index=False),
    _text("images"),  # a digest of the set of instances
    _text("model"),
    _text("settings"),
    _flag("current"),  # the job for the series as it now is
    Column("state", _Text, nullable=False),  # "failed" once it has crashed too often, and is set aside
    *_lease(),
    _count("failures"),
    Column("error", _Text),
    _count("run"),  # rises each time that it is queued
    Column("reason", _Text),  # why the series was not analysed
    _flag("unreadable"),  # that reason lies in the files, and not in the anatomy
    Column("input", JSON, nullable=False),  # a `JobInput`
    Column("findings", Text),
    _count("priority"),
    CheckConstraint("state IN ('open', 'done', 'failed', 'cancelled')", name="state"),
    CheckConstraint("(state = 'open') = (due_at IS NOT NULL)", name="due"),
    UniqueConstraint("series_id", "images", "model", "settings"),
    Index(None, "series_id", "current", unique=True, **_where("current")),
    Index(None, "state"),
    Index(None, "model", "settings", "priority", "due_at", **_where("due_at IS NOT NULL")),
)

# Results that a worker is to make from finished jobs. A row is deleted when that is done.
builds = Table(
    "builds",
    metadata,
    _id(),
    _owner("series_id", "series"),  # as in `results`
    Column("state", _Text, nullable=False),  # "waiting" until its jobs are done
    *_lease(),
    _count("failures"),
    Column("error", _Text),
    Column("job_ids", JSON, nullable=False, default=[]),
    # Set when only the damaged files of this result are to be made again.
    Column("result_id", _Id, ForeignKey("results.id", ondelete="CASCADE"), unique=True),
    Column("input", JSON, nullable=False),  # a `ResultInput`
    _count("priority"),
    CheckConstraint("state IN ('waiting', 'open', 'failed')", name="state"),
    CheckConstraint("(state = 'open') = (due_at IS NOT NULL)", name="due"),
    # A lease names a row by its number, so no number may be used twice.
    sqlite_autoincrement=True,
)

results = Table(
    "results",
    metadata,
    _id(),
    _owner("series_id", "series"),  # the first of the series that it was made from
    Column("reader", _Text),  # who signed it off
    _text("model"),
    _text("outcome"),
    Column("reason", _Text),
    _count("lesions"),
    Column("caveat", _Text),  # a few words that go wherever the number of lesions is shown
    _text("folder"),
    Column("objects", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("published_at", Double),
    _flag("exposed"),  # some of it may have reached a destination
    Column("replaced_by_id", _Id, ForeignKey("results.id", ondelete="SET NULL"), index=True),
    Column("withdrawn_at", Double),  # with or without a replacement
    _flag("wrong_patient"),  # why it was withdrawn
    Column("examined", _Text),  # the levels that it covers
    Column("change", _Text),  # what has changed since the prior, or that it was not compared
    Column("diffuse_in", _Text),  # where sclerosis is diffuse, if it is
    Column("missing_images", _Text),
    Column("prior_study_uid", _Text, index=True),  # the study that it was compared with
    Column("input", JSON, nullable=False),  # a `ResultInput`
    Column("document", Text),  # a `ResultDocument`; null in a result of format 1 until it is first used
    CheckConstraint("outcome IN ('findings', 'no_findings', 'not_analysed')", name="outcome"),
    Index(
        "ix_results_current",
        "series_id",
        unique=True,
        **_where("published_at IS NOT NULL AND withdrawn_at IS NULL"),
    ),
)

deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    _owner("result_id", "results", index=False),
    _text("destination"),
    Column("state", _Text, nullable=False),
    *_lease(),
    _count("failures"),
    _count("refusals"),
    Column("error", _Text),
    Column("sent", JSON, nullable=False, default=[]),  # SOP Instance UIDs stored since it was last queued
    Column("offered", JSON, nullable=False, default=[]),  # all that the destination may hold of the result
    _flag("withdrawal"),  # what is to be sent is a rejection note for the objects in `offered`
    _count("repeats"),  # see `deliveries.repeat`
    # See `storage.queues.confirmations`.
    Column("confirmed", JSON, nullable=False, server_default="[]"),  # those of `sent` that are committed
    Column("transaction_uid", _Text),  # of the request for storage commitment that it waits on
    Column("commitment_report", _Text),  # the failures that the report gave; null until it has come
    CheckConstraint(
        "state IN ('open', 'unsigned', 'withheld', 'sent', 'refused', 'cancelled')", name="state"
    ),
    CheckConstraint("(state = 'open') = (due_at IS NOT NULL)", name="due"),
    UniqueConstraint("result_id", "destination", "withdrawal"),
    Index(None, "state"),
    Index(None, "destination", "due_at", **_where("due_at IS NOT NULL")),
)

prior_queries = _archive_queue(
    "prior_queries",
    _owner("study_id", "studies", index=False),
    _text("before_date"),  # the study's own date
    Column("answer", JSON, nullable=False, default=[]),  # each `FoundStudy`
    UniqueConstraint("study_id", "patient_id", "before_date", "archive"),
)

pulls = _archive_queue(
    "pulls",
    _text("accession"),
    Column("first_date", Date),
    Column("last_date", Date),
    _flag("deliver"),  # whether its results are sent
    _text("user_name"),
    Column("searched_until", Date),
    Column("doubt", _Text),  # why the search may have missed studies
)

# The study may have no row yet, so no foreign key.
fetches = _archive_queue(
    "fetches",
    Column("pull_id", _Id, ForeignKey("pulls.id", ondelete="CASCADE")),  # null for a prior
    _text("study_uid"),
    _text("study_date"),
    _flag("started"),  # images have been asked for
    Column("moved_until", Double),  # until when the images of its C-MOVE may come
    _flag("names_originator"),  # those images named the node as their Move Originator
    UniqueConstraint("pull_id", "study_uid"),
    Index(None, "study_uid"),
    Index(None, "patient_id"),
)

events = Table(
    "events",
    metadata,
    _id(),
    _owner("series_id", "series"),
    Column("at", Double, nullable=False),
    _text("kind"),
    _text("detail"),
)

workers = Table(
    "workers",
    metadata,
    Column("name", _Text, primary_key=True),
    _text("model"),
    _text("settings"),
    Column("seen_at", Double, nullable=False),
)

# Each `spinecad serve` that uses this database, so that one with other settings can be refused.
nodes = Table(
    "nodes",
    metadata,
    Column("name", _Text, primary_key=True),
    Column("settings", JSON, nullable=False),  # a digest of each setting that all must share, by its name
    Column("seen_at", Double, nullable=False),
)

# When each kind of work last made progress, which tells a long queue from one that has stopped.
progress = Table(
    "progress",
    metadata,
    Column("work", _Text, primary_key=True),
    Column("at", Double, nullable=False),
)

# Folders and files of the store that no row names, to be deleted once they are due.
trash = Table(
    "trash",
    metadata,
    Column("key", _Text, primary_key=True),
    Column("due_at", Double, nullable=False),
    Column("series_id", _Id),  # for the folder of a result that is being made
    Column("error", _Text),  # why the store would not delete it
)

reviews = Table(
    "reviews",
    metadata,
    _id(),
    _owner("series_id", "series"),
    _owner("result_id", "results", index=False),  # the automatic result that the reader saw
    Column("draft", JSON, nullable=False),  # verdicts and added lesions, as they now stand
    _count("edits"),
    _count("sign_offs"),
    _flag("unsent_changes"),  # whether it was signed off, and the draft differs from what was signed
    # The rest is as of the last sign-off.
    Column("signed", JSON),
    Column("signed_at", Double),
    _text("reader"),
    _text("organisation"),
    _text("scanner"),
    _text("month"),
    *map(_count, ("reported", "accepted", "raised", "added")),
    UniqueConstraint("result_id"),
)

review_steps = Table(
    "review_steps",
    metadata,
    _id(),
    _owner("review_id", "reviews", index=False),
    _count("edit"),  # the review's `edits` after this step
    _text("user_name"),
    _text("reader"),
    _text("what"),
    _text("step_id"),
    Column("mark", Integer),
    Column("earlier_draft", JSON(none_as_null=True)),  # null if it has been undone, or cannot be
    UniqueConstraint("review_id", "edit"),
)

users = Table(
    "users",
    metadata,
    Column("name", _Text, primary_key=True),
    _text("full_name"),
    _text("role"),
    _text("password_hash"),
    _flag("enabled"),
    Column("subject", _Text),  # the OpenID provider, and its ID of the user; null for a local user
    Index(None, "subject", unique=True),
    CheckConstraint("role IN ('reader', 'administrator')", name="role"),
)

credentials = Table(
    "credentials",
    metadata,
    _id(),
    Column("user_name", _Text, ForeignKey("users.name", ondelete="CASCADE"), nullable=False),
    _text("kind"),
    Column("digest", _Text, nullable=False, unique=True),
    _text("label"),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    CheckConstraint("kind IN ('session', 'token')", name="kind"),
    # The audit trail quotes a token's number.
    sqlite_autoincrement=True,
)

# It has no foreign keys, so that retention leaves it whole.
audit = Table(
    "audit",
    metadata,
    _id(),
    Column("at", Double, nullable=False),
    _text("user_name"),
    _text("address"),
    _text("action"),
    Column("job_id", _Id, index=True),
    Column("study_uid", _Text),
    _text("detail"),
    # As in `series` at the time. Erasing the patient blanks them.
    *map(_text, ("patient_id", "patient_name", "patient_words", "accession")),
    Column("forward_at", Double),  # when it is due to be sent to syslog; null once it has been
    Index(None, "user_name"),
    Index(None, "forward_at", **_where("forward_at IS NOT NULL")),
)
