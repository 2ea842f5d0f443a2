from datetime import timedelta

import pytest
import sqlalchemy as sa
from fixtures.samples import approve, dump, saved

from goldendb.goldens import open_goldens
from goldendb.model.errors import UsageError
from goldendb.model.run import now
from goldendb.store.check import check
from goldendb.store.engine import is_sqlite
from goldendb.store.gc import collect
from goldendb.store.runs import find_builds, load_run

MONTH_AGO = now() - timedelta(days=30)


def bytes_on_disk(store):
    with store.reading() as connection:
        if is_sqlite(connection):
            return connection.scalar(
                sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            )
        return connection.scalar(sa.text("SELECT pg_total_relation_size('blob_chunks')"))


def test_gc_drops_only_old_payloads_that_nothing_needs(store, either_home):
    undone, superseded, golden, held, old = (saved(store, seed=seed, days_ago=40) for seed in range(5))
    large = saved(store, seed=9, days_ago=31, size=4 << 20)
    young = saved(store, seed=5, days_ago=29, golden=held.id)
    approve(store, either_home, undone)
    open_goldens(store, either_home).undo("")
    for run in (superseded, golden):
        approve(store, either_home, run)

    before, size = dump(store), bytes_on_disk(store)
    foretold = collect(store, MONTH_AGO, dry_run=True)
    assert dump(store) == before
    assert collect(store, MONTH_AGO) == foretold
    assert foretold.runs == 2
    assert min(foretold.bytes, size - bytes_on_disk(store)) > 4_000_000
    assert collect(store, MONTH_AGO).runs == 0

    assert dump(store)["timings"] == before["timings"]
    assert check(store).problems == []
    for run in (undone, superseded, golden, held, young):
        assert load_run(store, run.id) == run
    assert open_goldens(store, either_home).undo("")
    for run in (load_run(store, old.id), load_run(store, large.id)):
        assert (run.verdict, run.outputs, run.case, run.build) == ("new", None, None, None)
        assert "gc" in run.findings[-1].message
    with pytest.raises(UsageError, match="dropped"):
        approve(store, either_home, old)


def test_a_dropped_build_is_cached_again(store):
    run = saved(store, days_ago=40)
    collect(store, MONTH_AGO)
    assert list(find_builds(store, run.build.dependencies.request)) == []
    saved(store)
    assert list(find_builds(store, run.build.dependencies.request)) == [(run.build_key, run.build)]
