"""What the user is told when a database cannot be used."""

import sqlite3
from contextlib import closing

import pytest
from fixtures.samples import count, saved

from goldendb.model.errors import Damaged, NoDatabase, StoreError
from goldendb.store import Store, schema
from goldendb.store.runs import load_run


def test_a_missing_file_has_an_error_of_its_own(tmp_path):
    with pytest.raises(NoDatabase, match="there is no database"):
        Store(tmp_path / "golden.db")


def test_another_kind_of_file_is_no_database(tmp_path):
    (path := tmp_path / "diary").write_text("Dear diary,\n" * 100)
    with pytest.raises(StoreError, match="is not a goldendb database"):
        Store(path)


def test_stored_text_that_is_not_utf8_is_damage(tmp_path):
    with closing(Store(path := tmp_path / "golden.db", create=True)) as store:
        run = saved(store)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE runs SET reason = CAST(x'ff' AS TEXT)")
        with pytest.raises(Damaged, match="not UTF-8"):
            load_run(store, run.id)


def test_the_words_of_an_error_do_not_decide_its_kind(store):
    with pytest.raises(StoreError, match="cannot use the database"), store.reading() as connection:
        connection.exec_driver_sql('SELECT * FROM "malformed, and not a database"')


def test_text_that_is_not_utf8_is_refused(store):
    with pytest.raises(StoreError, match=r"not UTF-8: caf\\udce9"):
        saved(store, reason="caf\udce9")
    assert count(store, schema.batches) == 0


def test_a_url_that_is_not_utf8_is_not_repeated():
    with pytest.raises(StoreError, match="cannot read the database's URL"):
        Store("postgresql://me:caf\udce9@/goldens?host=/nonexistent")
