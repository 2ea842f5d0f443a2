import shutil
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from fixtures.samples import dump, saved
from support import REPOSITORY

from goldendb.model.errors import StoreError
from goldendb.store import Store, engine, migrate, schema


def test_the_migrations_give_the_models(store):
    with store.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        heads = ScriptDirectory.from_config(migrate.configuration(connection)).get_heads()
        assert heads == [context.get_current_revision()] == [schema.REVISION]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE goldendb_version SET version_num = '9999'", "from a newer goldendb"),
        ("DROP TABLE goldendb_version", "not a goldendb database"),
    ],
)
def test_a_newer_or_foreign_database_is_refused(store, engine_url, change, message):
    saved(store)
    with store.writing() as connection:
        connection.execute(sa.text(change))
    before = dump(store)
    with pytest.raises(StoreError, match=message):
        Store(engine_url, create=True)
    assert dump(store) == before


def newer(path):
    Store(path, create=True).close()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE goldendb_version SET version_num = '9999'")


def foreign(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE addresses (name)")


@pytest.mark.parametrize("make", [newer, foreign, lambda path: path.write_text("Dear diary,\n" * 100)])
def test_a_refused_file_is_untouched(tmp_path, make):
    make(path := tmp_path / "theirs.db")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"theirs\.db"):
        Store(path, create=True)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.fixture
def next_format(tmp_path, monkeypatch):
    """Makes this version one whose last migration has these statements."""

    def install(*statements):
        folder = shutil.copytree(REPOSITORY / "migrations", tmp_path / "migrations")
        revision = f"{int(schema.REVISION) + 1:04}"
        body = "; ".join(f"op.execute({statement!r})" for statement in statements)
        (folder / "versions" / "next.py").write_text(
            f"from alembic import op\nrevision, down_revision = {revision!r}, {schema.REVISION!r}\n"
            f"def upgrade(): {body}\n"
        )
        monkeypatch.setattr(migrate, "_IN_WHEEL", folder)
        monkeypatch.setattr(engine, "REVISION", revision)

    return install


def test_a_migration_backs_a_file_up_first(tmp_path, next_format):
    with closing(Store(tmp_path / "old.db", create=True)) as store:
        saved(store)  # still in the write-ahead log, which a plain copy would miss
        next_format("DELETE FROM timings")
        with closing(Store(tmp_path / "old.db")) as migrated:
            assert dump(migrated)["timings"] == []
    with closing(sqlite3.connect(tmp_path / f"old.db.format-{schema.REVISION}.bak")) as backup:
        assert backup.execute("SELECT median FROM timings").fetchall() == [(0.5,)]
        assert backup.execute("SELECT * FROM goldendb_version").fetchall() == [(schema.REVISION,)]


def test_a_failed_migration_changes_nothing(store, engine_url, next_format):
    saved(store)
    before = dump(store)
    next_format("DROP TABLE timings", "DROP TABLE no_such_table")
    with pytest.raises(StoreError, match="no_such_table"):
        Store(engine_url)
    assert dump(store) == before
