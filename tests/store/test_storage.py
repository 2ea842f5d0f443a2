import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import sqlalchemy as sa
from fixtures.samples import approve, count, flip_a_byte, make_run, saved, standing
from msgspec.structs import replace

from goldendb.model import inputs
from goldendb.model.blob import Blob
from goldendb.model.case import Arange, Buffer, Random
from goldendb.model.errors import Damaged
from goldendb.model.inputs import materialize
from goldendb.model.outcome import Output
from goldendb.store import Store, schema, tables
from goldendb.store.check import check
from goldendb.store.merge import merge
from goldendb.store.runs import find_builds, load_run


def test_a_run_comes_back_whole(store):
    run = saved(store, "a b/ü'%_.case.toml[n=1]", log="nul \0 and \N{SNOWMAN}")
    assert load_run(store, run.id[:6].upper()) == run
    assert load_run(store, run.id).outputs[0].data.data == run.outputs[0].data.data
    assert list(find_builds(store, run.build.dependencies.request)) == [(run.build_key, run.build)]


def test_bytes_are_chunked_compressed_and_stored_once(store):
    ramp = np.linspace(0, 1, 700_000, dtype=np.float32)  # 2.7 MiB
    outputs = (Output("y", "float32", ramp.shape, Blob(ramp.tobytes(), word=4)),)
    first = saved(store, outputs=outputs)
    blobs = count(store, schema.blobs)
    saved(store, "other.case.toml", outputs=outputs)
    assert count(store, schema.blobs) == blobs
    with store.reading() as connection:
        chunks = schema.blob_chunks
        sizes = connection.scalars(
            sa.select(sa.func.length(chunks.c.data)).where(chunks.c.blob == outputs[0].data.digest)
        ).all()
    assert len(sizes) == 3
    assert sum(sizes) < ramp.nbytes / 4
    assert np.array_equal(load_run(store, first.id).outputs[0].array, ramp)


def test_a_large_blob_is_never_copied_whole(store, monkeypatch):
    monkeypatch.setattr("goldendb.model.chunks.cores", lambda: 2)  # each thread holds a chunk
    outputs = make_run(size=48 << 20).outputs
    tracemalloc.start()
    try:
        saved(store, outputs=outputs)
        store.verify(outputs[0].data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 24 << 20


def test_an_unchanged_run_takes_under_two_kilobytes(tmp_path):
    def size_after(runs):
        store = Store(tmp_path / "golden.db", create=True)
        for _ in range(runs):
            saved(store)
        store.close()
        return (tmp_path / "golden.db").stat().st_size

    first = size_after(1)
    assert (size_after(150) - first) / 150 < 2000


def test_no_flipped_byte_changes_what_is_read(store):
    run = saved(store, size=160)
    blob = run.outputs[0].data
    for at in [*range(16), *range(16, 160, 8)]:
        flip_a_byte(store, blob.digest, at)
        with suppress(Damaged):  # a frame's header has bits that mean nothing
            assert store.blob(blob.digest, blob.size).data == blob.data
            assert at < 16
        flip_a_byte(store, blob.digest, at)


def test_a_damaged_golden_is_reported_and_repaired_by_the_same_bytes(store, home):
    run = saved(store)
    approve(store, home, run)
    flip_a_byte(store, run.outputs[0].data.digest)
    with pytest.raises(Damaged):
        standing(store, home, run.name, run.device.target).golden.outputs()
    saved(store)
    assert standing(store, home, run.name, run.device.target).golden.outputs() == run.outputs


def test_damaged_outputs_cannot_be_approved(store, either_home):
    run = saved(store)
    flip_a_byte(store, run.outputs[0].data.digest)
    with pytest.raises(Damaged):
        approve(store, either_home, run)
    assert count(store, schema.approvals) == 0
    assert not list(either_home.root.rglob("*.zst"))


def test_check_names_the_run_and_a_later_process_mends_it(store, new_store, engine_url):
    run = saved(store)
    assert check(store).problems == []
    flip_a_byte(store, run.case.buffers[0].contents.data.digest)
    with store.writing() as connection:
        plan = connection.scalar(sa.select(schema.runs.c.plan_document))
        outputs = connection.scalar(sa.select(schema.runs.c.outputs_document))
        connection.execute(schema.documents.delete().where(schema.documents.c.digest == plan))
        connection.execute(
            schema.documents.update().where(schema.documents.c.digest == outputs).values(body="[]")
        )
    assert {problem.partition(", in ")[2] for problem in check(store).problems} == {
        f"the {part} of run {run.id[:10]} (k.case.toml)" for part in ("case", "plan", "outputs")
    }
    later = new_store(engine_url)
    saved(later)
    assert check(later).problems == []
    assert count(later, schema.damage) == 0


def test_check_reports_a_torn_file(tmp_path):
    store = Store(path := tmp_path / "golden.db", create=True)
    saved(store)
    with store.reading() as connection:
        page = connection.scalar(sa.text("SELECT rootpage FROM sqlite_master WHERE name = 'runs'"))
        size = connection.scalar(sa.text("PRAGMA page_size"))
    store.close()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    assert check(store).problems
    store.close()


def test_the_latest_runs_of_several_cases_are_found(store):
    runs = [saved(store, f"k.case.toml[n={days % 3}]", days_ago=days) for days in (0, 3, 6, 1, 7, 9, 12)]
    saved(store, "k.case.toml[n=0]", target="cpu/x86_64")
    ids = [run.id for run in sorted(runs, key=lambda run: run.finished_at)]
    for limit in (1, 2, 3, 6, 9):
        wanted = tables.Filter(names=[run.name for run in runs], backend="cuda", limit=limit)
        assert tables.listing(store, tables.RUNS, wanted)["id"] == ids[-limit:]


def test_a_generated_input_is_its_recipe_which_must_still_give_its_digest(store, new_store, monkeypatch):
    run = make_run()
    buffer = Buffer("x", "int32", (1000,), contents=Arange())
    case = replace(run.case, buffers=(replace(buffer, contents=materialize(buffer)),))
    run = saved(store, case=case)
    merge(copy := new_store(), store)
    (stored,) = load_run(copy, run.id).case.buffers
    assert stored.contents.data.data == np.arange(1000, dtype=np.int32).tobytes()
    assert check(copy).problems == []

    monkeypatch.setattr(inputs, "_count", lambda leaf: leaf.fill(1))
    with pytest.raises(Damaged, match="cannot be recreated"):
        _ = stored.contents.data.array
    assert "in the case of run" in check(copy).problems[0]


def test_a_recipe_keeps_bounds_that_pass_64_bits(store):
    buffers = [
        Buffer("whole", "uint64", (99,), contents=Random(1, "integer", (1, 2**64))),
        Buffer("wide", "float64", (99,), contents=Random(1, "uniform", (-(2**100) - 1, 0.5))),
    ]
    case = replace(make_run().case, buffers=tuple(replace(b, contents=materialize(b)) for b in buffers))
    stored = load_run(store, saved(store, case=case).id).case.buffers
    assert [b.contents.data.data for b in stored] == [b.contents.data.data for b in case.buffers]
