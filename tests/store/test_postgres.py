"""Servers that are set up otherwise than ours, and servers that go away."""

import itertools
import logging
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa
from fixtures.samples import count, dump, saved

from goldendb.model.chunks import LARGE_BYTES
from goldendb.model.errors import StoreError
from goldendb.store import Store, schema, views
from goldendb.store.check import check
from goldendb.store.merge import merge
from goldendb.store.runs import load_run

GREEK = "\N{GREEK SMALL LETTER PI}.case.toml"
FRENCH = "caf\N{LATIN SMALL LETTER E WITH ACUTE}.case.toml"


@pytest.fixture
def location(postgres):
    yield (taken := postgres.take())
    postgres.give_back(taken)


@pytest.fixture
def encoded(postgres, request):
    """The location of a database whose encoding is the test's parameter."""
    name = f"test_{secrets.token_hex(8)}"
    with postgres.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as server:
        server.exec_driver_sql(
            f"CREATE DATABASE {name} ENCODING {request.param} LOCALE 'C' TEMPLATE template0"
        )
        yield postgres.url.set(database=name).render_as_string(hide_password=False)
        server.exec_driver_sql(f"DROP DATABASE {name}")


def opened(location):
    return closing(Store(location, create=True))


@pytest.mark.parametrize("level", ["serializable", r"repeatable\ read"])
def test_a_writer_that_waited_sees_what_the_one_before_it_stored(location, level):
    url = sa.make_url(location)
    url = url.update_query_dict(
        {"options": f"{url.query['options']} -cdefault_transaction_isolation={level}"}
    )
    waiters = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted AND pid = :pid")
    with opened(url.render_as_string(hide_password=False)) as store, ThreadPoolExecutor(1) as thread:
        pids, began = [], threading.Event()

        def note_pid(connection):
            pids.append(connection.connection.driver_connection.info.backend_pid)
            began.set()

        def count_damage():
            with store.writing() as connection:
                return connection.scalar(sa.select(sa.func.count()).select_from(schema.damage))

        with store.writing() as first:
            first.execute(schema.damage.insert().values(digest="a"))
            sa.event.listen(store.engine, "begin", note_pid)
            second = thread.submit(count_damage)
            began.wait()
            while not first.scalar(waiters, {"pid": pids[0]}):
                assert not second.done()
        assert second.result() == 1


@pytest.mark.parametrize("client", ["LATIN1", "SQL_ASCII"])
def test_the_clients_encoding_does_not_matter(location, monkeypatch, client):
    monkeypatch.setenv("PGCLIENTENCODING", client)
    with opened(location) as store:
        assert load_run(store, saved(store, GREEK).id).name == GREEK


@pytest.mark.parametrize("encoded", ["SQL_ASCII"], indirect=True)
def test_a_database_without_an_encoding_holds_any_text(encoded):
    with opened(encoded) as store:
        run = saved(store, GREEK)
        assert load_run(store, run.id) == run


@pytest.mark.parametrize("encoded", ["LATIN1"], indirect=True)
def test_a_character_outside_the_databases_encoding_is_refused(encoded):
    with opened(encoded) as store:
        run = saved(store, FRENCH)
        before = dump(store)
        with pytest.raises(StoreError, match=r"cannot hold this text: .*LATIN1.*createdb --encoding UTF8"):
            saved(store, GREEK, seed=1)
        assert dump(store) == before
        assert load_run(store, run.id) == run


def test_a_nul_is_refused(location):
    with opened(location) as store:
        with pytest.raises(StoreError, match="NUL"):
            saved(store, "k.case.toml[a=\0]")
        assert count(store, schema.batches) == 0


def outcomes_of_losing(relay, store, action, step=1):
    """Loses the server ever later in `action`, and gives each message, until the action gets through."""
    for packets in itertools.count(0, step):
        relay.restore()
        store.engine.dispose()
        count(store, schema.runs)  # leaves an idle connection in the pool
        relay.cut_after(packets)
        try:
            action()
        except StoreError as error:
            relay.restore()
            yield str(error)
        else:
            relay.restore()
            return


@pytest.fixture
def remote(relay, location):
    with opened(relay.url_of(location)) as store:
        yield store


@pytest.mark.parametrize(
    "read",
    [
        lambda store, blob: store.blob(blob.digest, blob.size).data,
        lambda store, blob: store.blob(blob.digest, LARGE_BYTES).data,
        lambda store, blob: views.query(store, "SELECT * FROM runs", []),
    ],
    ids=["rows", "cursor", "sql"],
)
def test_a_server_lost_while_reading_gives_only_a_message(relay, remote, read, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [])  # as outside pytest
    blob = saved(remote).outputs[0].data
    messages = list(outcomes_of_losing(relay, remote, lambda: read(remote, blob)))
    assert messages
    assert all(message.startswith(f"cannot use the database {remote.name}: ") for message in messages)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("cut", "message", "runs"),
    [
        ((0, b"INSERT INTO runs"), "cannot use the database", 0),
        ((0, b"COMMIT\0"), "lost during a commit", 0),
        ((1, b"COMMIT\0"), "lost during a commit", 1),
    ],
    ids=["statement", "commit", "answer"],
)
def test_a_server_lost_while_writing_stores_all_or_nothing(relay, remote, cut, message, runs):
    relay.cut_after(*cut)
    with pytest.raises(StoreError, match=message):
        saved(remote)
    relay.restore()
    assert count(remote, schema.batches) == runs
    assert count(remote, schema.timings) == runs


def test_a_merge_names_the_database_that_was_lost(relay, remote, tmp_path):
    saved(remote)
    with opened(tmp_path / "here.db") as here:
        for message in outcomes_of_losing(relay, remote, lambda: merge(here, remote), step=17):
            assert remote.name in message
        assert count(here, schema.runs) == 1
        assert check(here).problems == []


def test_a_store_works_again_once_its_server_is_back(relay, remote):
    run = saved(remote)
    relay.cut_after(0)
    with suppress(StoreError):
        load_run(remote, run.id)
    relay.restore()
    assert load_run(remote, run.id) == run


def test_closing_needs_no_server(relay, remote):
    saved(remote)
    relay.cut_after(0)
    remote.close()
    assert remote.engine.pool.checkedin() == 0
