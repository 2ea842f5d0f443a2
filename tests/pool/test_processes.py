import os
import pickle
import signal
import time
from contextlib import closing

import pytest

from goldendb.formats.native.tables import KeyedError
from goldendb.pool.processes import Pool, WorkerLost
from goldendb.worker import supervision


def test_a_lone_workers_death_costs_only_its_own_task():
    """Its next task has been sent ahead by then."""
    with closing(Pool(1)) as pool:
        calls = [
            (os.getpid,),
            (signal.raise_signal, signal.SIGSEGV),
            (os.getpid,),
            (supervision.retire,),
            (os.getpid,),
        ]
        first, fatal, second, _, third = (pool.submit(*call) for call in calls)
        large = pool.submit(len, bytes(1 << 20))
        with pytest.raises(WorkerLost, match="illegal address"):
            fatal.result()
        assert (len({first.result(), second.result(), third.result()}), large.result()) == (3, 1 << 20)


def test_closing_ends_a_busy_worker():
    with closing(Pool(1)) as pool:
        worker = pool.submit(os.getpid).result()
        pool.submit(time.sleep, 600)
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_an_error_with_arguments_of_its_own_crosses_from_a_worker():
    error = pickle.loads(pickle.dumps(KeyedError("entry", "there is none")))
    assert (type(error), str(error), error.key) == (KeyedError, "entry: there is none", "entry")
