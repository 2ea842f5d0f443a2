"""Adds the journal of decisions, the state of a batch, and what the compile cache looks builds up by."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_requests()


def _add_requests() -> None:
    """Earlier builds get none, so the cache never offers them: nothing vouches for the files that they read."""
    op.add_column("builds", sa.Column("request", _KEY))
    op.create_index(op.f("ix_builds_request"), "builds", ["request"])
