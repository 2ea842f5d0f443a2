"""What history makes of labels, and of batches with several toolchains."""

import json
from contextlib import closing

import pytest
from fixtures.samples import make_run, saved
from msgspec.structs import replace

from goldendb.model.outcome import Timing
from goldendb.report import frames
from goldendb.report.trends import trends
from goldendb.store import Store, tables
from goldendb.store.runs import load_batch

ALL = tables.Filter()


def timed(store, day, toolchain, seconds, **batch):
    """Each compiler gives outputs of its own."""
    run = make_run(seed=sum(toolchain.encode()))
    build = {"build": replace(make_run().build, toolchain=toolchain), "build_key": toolchain}
    timings = (Timing("run", "events", (seconds,)),)
    return saved(store, days_ago=99 - day, timings=timings, outputs=run.outputs, batch=batch, **build)


def test_a_step_names_the_label_that_changed(store):
    for day in range(10):
        labels = {"llvm": "new" if day >= 5 else "old", "note": 'it\'s "é"'}
        timed(store, day, "clang 23", 2 if day >= 5 else 1, labels=labels)
    (step,) = trends(store, ALL).itertuples()
    assert step.cause == "same kernel, compiler and driver; label llvm (old to new)"
    assert json.loads(step.labels) == labels == load_batch(store).labels
    for frame in (frames.runs, frames.timings):
        assert json.loads(frame(store, ALL)["labels"].iloc[-1]) == labels


@pytest.mark.parametrize("other", ["clang 22", "Slang {day}"])
def test_compilers_that_take_turns_have_their_own_trends_and_are_not_flaky(store, other):
    """The other one is faster, and runs in stretches that would each pass for a level."""
    for day in range(36):
        if day // 6 % 2:
            timed(store, day, other.format(day=day), 1)
        else:
            timed(store, day, f"clang 23.{day}", 6 if day >= 27 else 5, labels={"llvm": str(day)})
        timed(store, day + 0.5, f"clang 23.{day}", 9, command="bisect")
    (step,) = trends(store, ALL).itertuples()
    assert (step.before, step.after) == pytest.approx((5, 6))
    assert step.cause == "compiler (clang 23.26 to clang 23.27), label llvm (26 to 27)"
    assert frames.flakiness(store, ALL).empty


def test_labels_are_kept_by_a_merge_and_shown(project, engine_url, tmp_path):
    with closing(Store(tmp_path / "other.db", create=True)) as other:
        timed(other, 0, "clang 22, g++", 1, labels={"llvm": "a=1"})
        last = timed(other, 1, "clang 23, g++", 1, labels={"llvm": "b2"}, against_toolchain="clang 22")
        tried = timed(other, 2, "clang 21, g++", 1, command="bisect")

    def cli(*arguments):
        return project.cli(*arguments, "--db", engine_url).output

    cli("merge", tmp_path / "other.db")
    rows = [line.partition("k.case.toml")[2].split() for line in cli("history", "k.case.toml").splitlines()]
    assert rows[1:-1] == [["clang", "22", "llvm=a=1"], ["clang", "23", "llvm=b2"]]
    assert "labels       llvm=b2\n" in cli("show", last.id)
    status = cli("status")
    assert f"Batch {last.batch[:10]}" in status
    assert "with llvm=b2" in status
    assert "compared with the toolchain clang 22, and not with the goldens" in status
    query = "select labels from batches where against_toolchain = 'clang 22'"
    assert json.loads(cli("sql", query, "--format", "json")) == [{"labels": '{"llvm":"b2"}'}]
    assert "it was run by `bisect`" in cli("approve", "--all", "--batch", tried.batch)
