"""Runs made without a compiler, for tests of the store."""

from datetime import timedelta

import msgspec
import numpy as np
import sqlalchemy as sa

from goldendb.model.blob import Blob
from goldendb.model.build import Build, Entry
from goldendb.model.case import Buffer, Bytes, Case, Launch
from goldendb.model.device import DeviceInfo
from goldendb.model.kernel import Kernel
from goldendb.model.outcome import Finding, Output, Timing
from goldendb.model.plan import Dispatch, Plan
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.store import schema
from goldendb.store.saving import save_runs


def noise(seed, size=4096):
    return Blob(np.random.default_rng(seed).bytes(size), word=4)


def make_run(name="k.case.toml", seed=0, target="cuda/sm_90", days_ago=0, size=4096, **fields):
    """`seed` decides the kernel and its output. The input is always the same."""
    path, _, variant = name.partition("[")
    kernel = Kernel("cuda", "k.cu", {"k.cu": Blob(f"// kernel {seed}\n".encode() * 20)}, ("k",))
    buffers = (
        Buffer("x", "uint32", (1024,), contents=Bytes(noise(1 << 40))),
        Buffer("y", "uint32", (size // 4,), "out"),
    )
    run = Run(
        new_id(),
        new_id(),
        name,
        path,
        DeviceInfo(*target.split("/"), "Some device", "driver 1"),
        now() - timedelta(days=days_ago),
        "new",
        findings=(Finding("new", "golden", "it has no golden yet"),),
        kernel_hash=kernel.hash,
        case=Case(path, variant[:-1], kernel, (Launch("k", (1, 1, 1)),), buffers),
        build_key=f"{seed} for {target}",
        build=Build(
            noise(seed + (1 << 20)), "compiler 1", {"k": Entry("k", registers=8)}, str(seed), {"all": 0.5}
        ),
        plan=Plan((), (Dispatch("k", (1, 1, 1), (1, 1, 1)),)),
        inputs_digest="inputs",
        outputs=(Output("y", "uint32", (size // 4,), noise(seed, size)),),
        timings=(Timing("run", "events", (0.25, 0.5, 1.0)),),
    )
    return msgspec.structs.replace(run, **fields)


def saved(store, *arguments, **options):
    run = make_run(*arguments, **options)
    save_runs(store, Batch(run.batch, "run", run.finished_at, "somewhere", "0"), [run])
    return run


def count(store, table):
    with store.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def flip_a_byte(store, digest, at=None):
    chunks = schema.blob_chunks
    chosen = sa.and_(chunks.c.blob == digest, chunks.c.position == 0)
    with store.writing() as connection:
        data = bytearray(connection.scalar(sa.select(chunks.c.data).where(chosen)))
        data[len(data) // 2 if at is None else at] ^= 0x04
        connection.execute(chunks.update().where(chosen).values(data=bytes(data)))


def dump(store):
    """Every row, with each local id replaced by the key under which its row is known elsewhere."""
    with store.reading() as connection:
        rows = {
            t: [r._asdict() for r in connection.execute(t.select())] for t in schema.metadata.sorted_tables
        }
    keys = {
        table: {row["id"]: row.get("uid") or row.get("key") or row["name"] for row in found}
        for table, found in rows.items()
        if "id" in table.c
    }
    for table, found in rows.items():
        for row in found:
            row.pop("id", None)
            for link in (link for link in table.foreign_keys if link.column.name == "id"):
                row[link.parent.name] = keys[link.column.table].get(row[link.parent.name])
    return {table.name: sorted(map(repr, found)) for table, found in rows.items()}
