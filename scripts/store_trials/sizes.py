"""Large buffers, many runs, and what a run costs."""

import hashlib
import re
import resource
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from goldendb.model.blob import Blob
from goldendb.model.run import new_id
from goldendb.store import Store
from goldendb.store.runs import load_batch, load_run
from goldendb.store.writer import save_runs
from store_trials import Project

MIB = 1 << 20


def _memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


@contextmanager
def _at_most_64_mib(step, beyond=0):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = _memory("VmRSS"), time.monotonic()
    yield
    more = (_memory("VmHWM") - before - beyond) / MIB
    print(f"large: {step} took {more:.0f} MiB beside the buffer, and {time.monotonic() - start:.0f} s")
    assert more <= 64


def large(folder, count=1 << 29):
    project = Project(folder)
    project.write_case([count])
    (run_id,) = project.run()
    assert project.cli("approve", run_id).exit_code == 0
    expected = hashlib.sha256()
    for start in range(0, count, MIB):
        h = (np.arange(start, start + MIB, dtype=np.uint32) + np.uint32(count)) * np.uint32(2654435761)
        expected.update((h ^ h >> 15) * np.uint32(2246822519))

    with closing(Store(project.db)) as store, closing(Store(folder / "copy.db", create=True)) as copy:
        run = load_run(store, run_id)
        (output,) = run.outputs
        with _at_most_64_mib("reading", beyond=4 * count):
            data = output.data.data
        assert hashlib.sha256(data).digest() == expected.digest()
        again = replace(run, id=new_id(), outputs=(replace(output, data=Blob(data, 4)),))
        with _at_most_64_mib("writing"):
            save_runs(copy, load_batch(store, run.batch), [again])
    with _at_most_64_mib("merge"):
        assert project.cli("merge", "copy.db", "--db", "merged.db").exit_code == 0
    with _at_most_64_mib("check"):
        assert project.cli("check", "--db", "merged.db").exit_code == 0
    print(
        f"large: a kernel's {4 * count >> 30} GiB output was run, approved and read back as NumPy computes it"
    )


def growth(folder, cases=200, repeats=5):
    project = Project(folder)
    project.write_case(range(4096, 4096 + 64 * cases, 64))
    project.cli("approve", *project.run())
    before = project.db.stat().st_size
    for _ in range(repeats):
        project.run()
    each = (project.db.stat().st_size - before) / (cases * repeats)
    print(f"growth: an unchanged case run again adds {each:.0f} bytes, over {cases * repeats:,} runs")
    assert each <= 2000


def _multiply(file, batches):
    """Adds copies of the first batch, an hour apart, going back in time."""
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        last_batch, last_run = (
            db.execute(f"SELECT max(id) FROM {t}").fetchone()[0] for t in ("batches", "runs")
        )
        db.execute("CREATE TEMP TABLE copies (k)")
        db.executemany("INSERT INTO copies VALUES (?)", ((k,) for k in range(1, batches + 1)))
        (width,) = db.execute("SELECT count(*) FROM runs WHERE batch_id = 1").fetchone()
        earlier = "strftime('%Y-%m-%d %H:%M:%f000', {}, -(k + " + str(last_batch) + ") || ' hours')"
        uid, run_id = "lower(hex(randomblob(16)))", f"{last_run} + (k - 1) * {width} + "
        for table, where, changes in [
            (
                "batches",
                "id = 1",
                {"id": f"{last_batch} + k", "uid": uid, "started_at": earlier.format("started_at")},
            ),
            (
                "runs",
                "batch_id = 1",
                {
                    "id": run_id + "id",
                    "uid": uid,
                    "batch_id": f"{last_batch} + k",
                    "finished_at": earlier.format("finished_at"),
                },
            ),
            ("timings", f"run_id <= {width}", {"run_id": run_id + "run_id"}),
        ]:
            columns = ", ".join(changes.get(c[1], c[1]) for c in db.execute(f"PRAGMA table_info({table})"))
            db.execute(f"INSERT INTO {table} SELECT {columns} FROM copies, {table} WHERE {where} ORDER BY k")


def _cpu_seconds(project, command, files):
    """Of this process and its workers, without start-up, which would hide any growth.

    The least of seven for each file, in turns, since a machine's speed drifts.
    """

    def used():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    samples = {file: [] for file in files}
    for file in files * 7:
        start = used()
        assert project.cli(*command, "--db", file).exit_code == 0
        samples[file].append(used() - start)
    return [min(found) for found in samples.values()]


def scale(folder, cases=100):
    project = Project(folder)
    project.write_case(range(64, 64 * cases + 1, 64))
    project.cli("approve", *project.run())
    commands = [
        ["status"],
        ["history"],
        ["history", "k.case.toml[n=64]"],
        ["history", "k.case.toml"],
        ["run", "."],
    ]
    _multiply(project.db, 100_000 // cases)
    _multiply(larger := shutil.copy(project.db, folder / "larger.db"), 900_000 // cases)
    print(f"scale: a million runs take {larger.stat().st_size / 1e6:,.0f} MB")
    seconds = [_cpu_seconds(project, command, [project.db, larger]) for command in commands]
    for command, (few, many) in zip(commands, seconds, strict=True):
        print(
            f"scale: {' '.join(command)}: {few * 1e3:.0f} ms at 100,000 runs, {many * 1e3:.0f} ms at 1,000,000"
        )
    assert all(many <= 1.5 * few for few, many in seconds)
