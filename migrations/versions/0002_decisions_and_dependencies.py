"""Adds the journal of decisions, the state of a batch, and what the compile cache looks builds up by."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    _add_journal()
    _add_batch_state()
    _add_known_failures()
    op.add_column("runs", sa.Column("sanitizer_key", sa.Text()))
    # Earlier builds get no request, so the cache never offers them: nothing vouches for the files that they read.
    op.add_column("builds", sa.Column("request", _KEY))
    op.create_index(op.f("ix_builds_request"), "builds", ["request"])


def _add_journal() -> None:
    op.create_table(
        "decisions",
        sa.Column("uid", _KEY, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("why", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("in_folder", sa.Boolean(), nullable=False),
        sa.Column("git_branch", sa.Text()),
        sa.Column("undoes_uid", _KEY),
        sa.PrimaryKeyConstraint("uid", name=op.f("pk_decisions")),
    )
    op.create_index(op.f("ix_decisions_at"), "decisions", ["at"])
    op.create_index(op.f("ix_decisions_undoes_uid"), "decisions", ["undoes_uid"])
    op.create_table(
        "changes",
        sa.Column("decision_uid", _KEY, nullable=False),
        sa.Column("name", _KEY, nullable=False),
        sa.Column("target", _KEY, nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("after_uid", _KEY),
        sa.Column("before_document", _KEY),
        sa.PrimaryKeyConstraint("decision_uid", "name", "target", name=op.f("pk_changes")),
    )
    op.add_column("renames", sa.Column("decision_uid", _KEY))
    op.add_column("renames", sa.Column("spared", sa.Text()))

    # Each group of approvals was one command, and `prune` signed its entries with a fixed reason.
    op.execute("""
        INSERT INTO decisions (uid, at, who, why, action, in_folder, undoes_uid)
        SELECT a.group_uid, min(a.at), min(a.who), min(a.why),
            CASE WHEN count(a.undoes_uid) = 0 AND min(a.kind) = 'known-failure' THEN 'reject'
                 WHEN count(a.undoes_uid) = 0 THEN 'approve'
                 WHEN min(a.why) = 'pruned: its case is gone' THEN 'prune'
                 ELSE 'undo' END,
            count(a.replaced_document) > 0,
            CASE WHEN min(a.why) <> 'pruned: its case is gone' THEN min(undone.group_uid) END
        FROM approvals a LEFT JOIN approvals undone ON undone.uid = a.undoes_uid
        GROUP BY a.group_uid
    """)
    # Nothing says which renames were one command. They stay unlinked, so that `undo` refuses to pass them.
    op.execute("""
        INSERT INTO decisions (uid, at, who, why, action, in_folder)
        SELECT uid, at, who, '', 'mv', 1 = 0 FROM renames
    """)
    op.execute("""
        INSERT INTO changes (decision_uid, name, target, path, after_uid, before_document)
        SELECT a.group_uid, c.name, a.target, min(c.path), min(a.uid), min(a.replaced_document)
        FROM approvals a JOIN cases c ON c.id = a.case_id
        WHERE a.replaced_document IS NOT NULL
        GROUP BY a.group_uid, c.name, a.target
    """)
    with op.batch_alter_table("approvals") as approvals:
        approvals.drop_column("replaced_document")


def _add_known_failures() -> None:
    """A run that met a known failure named it only in its reason or its findings."""
    op.add_column("runs", sa.Column("known_failure_uid", _KEY))
    connection, pattern = op.get_bind(), {"pattern": "%known failure %"}
    query = sa.text(
        "SELECT id, reason, findings FROM runs WHERE reason LIKE :pattern OR findings LIKE :pattern"
    )
    update = sa.text("""
        UPDATE runs SET known_failure_uid = (SELECT min(uid) FROM runs WHERE uid >= :start AND uid < :end)
        WHERE id = :id
    """)
    for run in connection.execute(query, pattern).all():
        if named := re.search(r"known failure ([0-9a-f]{10})", run.reason + run.findings):
            connection.execute(update, {"id": run.id, "start": named[1], "end": f"{named[1]}g"})


def _add_batch_state() -> None:
    op.add_column("batches", sa.Column("finished", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.add_column("batches", sa.Column("against", sa.Text()))
    # A batch of `run --against` shows by the batch of the runs that it was compared with.
    pairs = op.get_bind().execute(
        sa.text("""
            SELECT DISTINCT r.batch_id AS id, b.git_commit AS revision
            FROM runs r JOIN runs g ON g.uid = r.golden_uid JOIN batches b ON b.id = g.batch_id
            WHERE b.command = 'against' AND NOT EXISTS (SELECT 1 FROM approvals a WHERE a.run_id = g.id)
        """)
    )
    for pair in pairs.mappings().all():
        op.get_bind().execute(sa.text("UPDATE batches SET against = :revision WHERE id = :id"), dict(pair))
