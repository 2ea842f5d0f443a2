"""Adds a batch's labels, and the toolchain that it was compared with."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("labels", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("batches", sa.Column("against_toolchain", sa.Text()))
