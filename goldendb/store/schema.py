"""The tables. A change here needs a migration, and `REVISION` must name the newest.

Integer ids are local to one database; rows are known elsewhere by `uid`, `digest`, `key` or `name`.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

REVISION = "0003"
VERSION_TABLE = "goldendb_version"
SPEED_PARTS = ("ratio", "low", "high", "note")  # the columns that follow a verdict on speed


class Moment(sa.TypeDecorator[datetime]):
    """Stored as UTC without a zone, which SQLite lacks."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")  # ordered as bytes, whatever the locale

# How much of a run's payload is kept: none after `gc`; from a goldens folder, no inputs and no binary.
DROPPED, FROM_FOLDER, WHOLE = range(3)


def _id() -> sa.Column[int]:
    return sa.Column("id", _ID, primary_key=True)


def _required(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _link(name: str, table: str, nullable: bool = False, **options: Any) -> sa.Column[int]:
    return sa.Column(name, _ID, sa.ForeignKey(f"{table}.id"), nullable=nullable, **options)


# Bytes, stored once, under their SHA-256.
blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", _KEY, primary_key=True),
    _required("size", sa.BigInteger),
    _required("word", sa.Integer),  # each chunk's bytes are grouped by their place in words of this size
    sqlite_with_rowid=False,
)

# One MiB of a blob, as a zstd frame.
blob_chunks = sa.Table(
    "blob_chunks",
    metadata,
    sa.Column("blob", _KEY, sa.ForeignKey("blobs.digest"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    _required("data", sa.LargeBinary),
)

# A case, build, plan or set of outputs from `goldendb.model`, as JSON, stored once under its SHA-256.
# Other tables name documents without a foreign key, which would need an index for each; `check` follows them.
documents = sa.Table(
    "documents",
    metadata,
    sa.Column("digest", _KEY, primary_key=True),
    _required("body"),
)

# A blob that a document names.
document_blobs = sa.Table(
    "document_blobs",
    metadata,
    sa.Column("document", _KEY, sa.ForeignKey("documents.digest"), primary_key=True),
    sa.Column("blob", _KEY, sa.ForeignKey("blobs.digest"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# A blob or document that was found damaged. It is written again when a run brings the same bytes.
damage = sa.Table("damage", metadata, sa.Column("digest", _KEY, primary_key=True))

# One invocation.
batches = sa.Table(
    "batches",
    metadata,
    _id(),
    _required("uid", _KEY, unique=True),
    _required("command"),
    _required("started_at", Moment, index=True),
    _required("host"),
    _required("version"),
    sa.Column("git_commit", sa.Text),
    sa.Column("git_branch", sa.Text),
    sa.Column("git_dirty", sa.Boolean),
    _required("finished", sa.Boolean, server_default=sa.true()),
    sa.Column("against", sa.Text),  # a commit
    _required("labels", server_default="{}"),  # a JSON object
    sa.Column("against_toolchain", sa.Text),
)

# A file and variant. History and goldens hang on this row, whatever becomes of the kernel.
cases = sa.Table("cases", metadata, _id(), _required("name", _KEY, unique=True), _required("path"))

# A device model under one driver.
devices = sa.Table(
    "devices",
    metadata,
    _id(),
    _required("key", _KEY, unique=True),
    _required("backend"),
    _required("target"),
    _required("name"),
    _required("driver"),
)

# A kernel compiled for a target by one toolchain. This is the compile cache.
builds = sa.Table(
    "builds",
    metadata,
    _id(),
    _required("key", _KEY, unique=True),
    _required("kernel_hash", _KEY, index=True),
    _required("target"),
    _required("toolchain"),
    _required("machine_code"),
    sa.Column("registers", sa.Integer),  # these three are the most of any entry
    sa.Column("spill_bytes", sa.Integer),
    sa.Column("shared_bytes", sa.Integer),
    sa.Column("document", _KEY),  # null after `gc`
    sa.Column(
        "request", _KEY, index=True
    ),  # a digest of what was asked for, before the compiler read anything
)

# One case on one device.
runs = sa.Table(
    "runs",
    metadata,
    _id(),
    _required("uid", _KEY, unique=True),
    _link("batch_id", "batches", index=True),
    _link("case_id", "cases"),
    _link("device_id", "devices"),
    _link("build_id", "builds", nullable=True),
    sa.Column("kernel_hash", _KEY, index=True),
    _required("finished_at", Moment, index=True),
    _required("verdict"),
    _required("expectation"),
    _required("reason"),
    _required("findings"),  # JSON
    sa.Column("inputs_digest", sa.Text),
    sa.Column("code_digest", sa.Text),  # of the machine code and the launches
    _required("kept", sa.SmallInteger),  # DROPPED, FROM_FOLDER or WHOLE
    sa.Column("case_document", _KEY),
    sa.Column("plan_document", _KEY),
    sa.Column("outputs_document", _KEY),
    sa.Column("repeat_document", _KEY),
    sa.Column("log_document", _KEY),
    sa.Column("golden_uid", _KEY),
    sa.Column("speed", sa.Text),
    sa.Column("speed_baseline_uid", _KEY),
    sa.Column("speed_ratio", sa.Double),
    sa.Column("speed_low", sa.Double),
    sa.Column("speed_high", sa.Double),
    sa.Column("speed_note", sa.Text),
    # The same of its compile, against that of its golden.
    sa.Column("compile_speed", sa.Text),
    sa.Column("compile_speed_ratio", sa.Double),
    sa.Column("compile_speed_low", sa.Double),
    sa.Column("compile_speed_high", sa.Double),
    sa.Column("compile_speed_note", sa.Text),
    sa.Column("bytes_moved", sa.BigInteger),
    sa.Column("flops", sa.BigInteger),
    sa.Column("known_failure_uid", _KEY),
    sa.Column("sanitizer_key", sa.Text),  # a run with the same key takes this one's findings of the sanitizer
    sa.Index("ix_runs_history", "case_id", "finished_at"),
)

# The samples of one figure of a run.
timings = sa.Table(
    "timings",
    metadata,
    _link("run_id", "runs", primary_key=True),
    sa.Column("metric", sa.Text, primary_key=True),
    _required("method"),
    _required("median", sa.Double),
    _required("samples", sa.LargeBinary),  # seconds, as little-endian float32
    sqlite_with_rowid=False,
)

# A buffer of a run that differs from the golden's.
diffs = sa.Table(
    "diffs",
    metadata,
    _link("run_id", "runs", primary_key=True),
    sa.Column("buffer", sa.Text, primary_key=True),
    _required("count", sa.BigInteger),
    _required("total", sa.BigInteger),
    _required("max_abs", sa.Double),
    _required("max_rel", sa.Double),
    _required("max_ulp", sa.Double),
    _required("first", sa.Text),  # JSON
    _required("worst", sa.Text),  # JSON
)

# An entry of the append-only log. The newest of a kind that no other entry undoes is the one that stands.
approvals = sa.Table(
    "approvals",
    metadata,
    _id(),
    _required("uid", _KEY, unique=True),
    _required("group_uid"),  # its decision's
    _required("at", Moment, index=True),
    _required("who"),
    _required("why"),
    _required("kind"),
    _link("case_id", "cases", index=True),
    _required("target"),  # or a backend, or `any`
    _link("run_id", "runs", index=True),
    sa.Column("supersedes_uid", _KEY),
    sa.Column("undoes_uid", _KEY, index=True),
)

# One command that changed the goldens. The newest that no other undoes is the one that `undo` takes back.
decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("uid", _KEY, primary_key=True),
    _required("at", Moment, index=True),
    _required("who"),
    _required("why"),
    _required("action"),
    _required("in_folder", sa.Boolean),
    sa.Column("git_branch", sa.Text),
    sa.Column("undoes_uid", _KEY, index=True),
)

# What a decision did to one case's goldens for one scope, so that `undo` can tell whether that still holds.
changes = sa.Table(
    "changes",
    metadata,
    sa.Column("decision_uid", _KEY, primary_key=True),
    sa.Column("name", _KEY, primary_key=True),
    sa.Column("target", _KEY, primary_key=True),
    _required("path"),
    sa.Column("after_uid", _KEY),  # the newest approval that it left there
    sa.Column("before_document", _KEY),  # the files of a goldens folder that it replaced
)

# A case that `mv` gave another name, so that a merge can follow it.
renames = sa.Table(
    "renames",
    metadata,
    sa.Column("uid", _KEY, primary_key=True),
    _required("at", Moment),
    _required("who"),
    _required("old_name"),
    _required("name"),
    _required("path"),
    sa.Column("decision_uid", _KEY),
    sa.Column("spared", sa.Text),  # the ids of the runs of either name that it left as they were, with spaces
)

PAYLOADS = ("case_document", "plan_document", "outputs_document", "repeat_document", "log_document")
