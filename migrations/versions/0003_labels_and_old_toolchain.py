"""Adds a batch's labels, the toolchain that it was compared with, and the verdict on compile time."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("batches", sa.Column("labels", sa.Text(), nullable=False, server_default="{}"))
    op.add_column("batches", sa.Column("against_toolchain", sa.Text()))
    for name in ("compile_speed", "compile_speed_note"):
        op.add_column("runs", sa.Column(name, sa.Text()))
    for name in ("compile_speed_ratio", "compile_speed_low", "compile_speed_high"):
        op.add_column("runs", sa.Column(name, sa.Double()))
