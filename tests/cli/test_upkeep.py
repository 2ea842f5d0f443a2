"""Every command, on each engine."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from fixtures.samples import approve, count, dump, flip_a_byte, saved

from goldendb.store import Store, schema
from goldendb.store.runs import load_run


def test_a_day_with_every_command(project, store, engine_url, new_url, monkeypatch):
    password = secrets.token_hex(8)
    if "://" in engine_url and not sa.make_url(engine_url).password:  # the tests' server ignores it
        engine_url = sa.make_url(engine_url).set(password=password).render_as_string(hide_password=False)
    monkeypatch.setenv("GOLDENDB_DB", engine_url)
    project.add_scale()
    golden = project.run().only["id"]
    project.cli("approve", "--new")
    project.edit("scale.case.toml", "value = 2", "value = 3")
    stale = project.run().only["id"]
    for command, expected in [
        (["status"], stale[:10]),
        (["history", "SCALE"], f"{golden[:10]} *"),
        (["show", golden, "--buffer", "y"], "79."),
        (["diff", stale], "y"),
        (["explain", stale], "input"),
        (["triage"], "stale"),
        (["trends"], ""),
        (["report", "runs", "--format", "csv"], stale),
        (["report", "--html", "page.html"], ""),
        (["sql", "SELECT count(*) * 21 AS answer FROM runs"], "42"),
        (["replay", golden], "scale.case.toml"),
        (["repro", golden, "-o", ".repro"], ""),
        (["reject", stale, "-m", "wrong"], stale[:10]),
        (["undo"], stale[:10]),
        (["log"], "wrong"),
        (["mv", "scale.case.toml", "other.case.toml"], "1 case"),
        (["prune"], "other.case.toml"),
        (["merge", engine_url, "--db", new_url()], "3 approvals"),
        (["gc", "--older-than", "0"], "Dropped"),
        (["check"], "no damage"),
    ]:
        result = project.cli(*command)
        assert (result.status, expected in result.output) == (0, True), (command, result.output)
        assert password not in result.output
    assert password not in repr(dump(store)) + (project.root / "page.html").read_text()


def test_a_flipped_byte_is_damage_and_never_a_verdict(project):
    project.add_scale()
    golden = project.run().only["id"]
    project.cli("approve", "--new")
    with closing(Store(project.db)) as store:
        flip_a_byte(store, load_run(store, golden).outputs[0].data.digest)
    checked, shown = project.cli("check"), project.cli("show", golden, "--buffer", "y")
    assert (checked.status, shown.status) == (1, 2)
    assert f"the outputs of run {golden[:10]}" in checked.output
    run = project.run().only
    assert (run["verdict"], "damaged" in run["reason"]) == ("error", True)
    assert project.run().only["verdict"] == "pass"  # the same bytes have repaired it


def test_merge_is_loud_about_conflicts(project, home):
    for seed, name in enumerate(["a.db", "b.db"]):
        store = Store(project.root / name, create=True)
        approve(store, home, saved(store, seed=seed), why=f"reason {seed}")
        store.close()
    assert project.cli("merge", "a.db", "typo.db").status == 2
    assert not project.db.exists()
    result = project.cli("merge", "a.db", "b.db")
    assert result.status == 1
    assert all(text in result.output for text in ("conflict: k.case.toml", "reason 0", "reason 1"))
    assert project.cli("merge", "b.db", "a.db").status == 0


def test_writers_that_start_together_lose_nothing(engine_url, new_store, home):
    new_store(engine_url)  # Alembic is not safe among threads; processes race for this in tests/team

    def work(number):
        store = Store(engine_url)
        for seed in range(3):
            approve(store, home, saved(store, seed=seed), why=str(number))
        store.close()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    store = new_store(engine_url)
    assert (count(store, schema.runs), count(store, schema.approvals)) == (24, 24)


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://ada:hunter2@/golden?host={folder}",
        "postgres://ada@/golden?host={folder}&password=hunter2",
        "postgresql://ada:x@hunter2@/golden?host={folder}",
        "postgresql://ada:hunter2/golden?host={folder}",
        "postgresql:/ada:hunter2@/golden?host={folder}",
        "host={folder} password=hunter2",
        "mysql://ada:hunter2@/golden?unix_socket={folder}/none",
    ],
)
def test_no_message_holds_a_password(project, location):
    location = location.format(folder=project.root)  # where no server listens
    for command in (["status", "--db", location], ["merge", location]):
        result = project.cli(*command)
        assert result.status == 2
        assert "hunter2" not in result.output
