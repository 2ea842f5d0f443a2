"""Quick forms of the trials in scripts/store-trials."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
from contextlib import closing

import pytest
from fixtures.samples import approve, count, saved, standing

from goldendb.api.session import Session
from goldendb.api.upkeep import check
from goldendb.goldens import open_goldens
from goldendb.model.errors import StoreError
from goldendb.project import Project, Settings
from goldendb.store import Store, schema

# A fork server's children start at once and need not import anything.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["goldendb.api.decisions", "goldendb.store.migrate", "pytest"])

NAMES = ["a.case.toml", "b.case.toml"]


@pytest.fixture
def home(tmp_path, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath)
    (root := tmp_path / "project").mkdir()
    return Project(root, Settings(goldens="goldens"))


def opened(home):
    return closing(Store(home.root / "golden.db", create=True))


def goldens(store, home, names=NAMES):
    found = [standing(store, home, name, "cuda/sm_90").golden for name in names]
    return [golden and golden.run for golden in found]


def run_and_approve(home, barrier):
    barrier.wait()
    with opened(home) as store:
        for seed in range(3):
            approve(store, home, saved(store, seed=seed))


def test_eight_processes_create_and_fill_one_file(home):
    barrier = PROCESSES.Barrier(8)
    processes = [PROCESSES.Process(target=run_and_approve, args=(home, barrier)) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    with opened(home) as store:
        assert (count(store, schema.runs), count(store, schema.approvals)) == (24, 24)
        assert check(Session(store, home)).problems == []


def failing_at(step, function, fail):
    calls = itertools.count()
    return lambda *arguments: fail() if next(calls) == step else function(*arguments)


def act(home, command, runs, killed_at=None):
    if killed_at is not None:
        os.fsync = failing_at(killed_at, os.fsync, lambda: os.kill(os.getpid(), signal.SIGKILL))
    with opened(home) as store:
        if command == "approve":
            approve(store, home, *runs)
        else:
            open_goldens(store, home).move("a.case.toml", "c.case.toml")


@pytest.fixture
def before_and_after(home):
    with opened(home) as store:
        old, new = ([saved(store, name, seed) for name in NAMES] for seed in (0, 1))
        approve(store, home, *old)
    return old, new


@pytest.mark.parametrize("command", ["approve", "mv"])
def test_a_kill_at_any_write_leaves_whole_goldens_and_can_be_repeated(home, before_and_after, command):
    old, new = before_and_after
    for step in itertools.count():
        copy = Project(shutil.copytree(home.root, home.root.with_name(str(step))), home.settings)
        process = PROCESSES.Process(target=act, args=(copy, command, new, step))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        with opened(copy) as store:
            assert check(Session(store, copy)).problems == []
            assert goldens(store, copy)[0] in (old[0].id, new[0].id)
            act(copy, command, new)
            expected = [new[0].id, new[1].id, None] if command == "approve" else [None, old[1].id, old[0].id]
            assert goldens(store, copy, [*NAMES, "c.case.toml"]) == expected
    assert step >= 5


@pytest.mark.parametrize("step", [0, 3, 7])
def test_a_full_disk_approves_nothing(home, before_and_after, monkeypatch, step):
    def no_space():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old, new = before_and_after
    files = sorted((home.root / "goldens").rglob("*"))
    monkeypatch.setattr(os, "fsync", failing_at(step, os.fsync, no_space))
    with pytest.raises(StoreError, match="No space left"):
        act(home, "approve", new)
    assert sorted((home.root / "goldens").rglob("*")) == files
    with opened(home) as store:
        assert (goldens(store, home), count(store, schema.approvals)) == ([run.id for run in old], 2)
