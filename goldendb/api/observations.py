"""Runs that goldendb did not launch: arrays and timings that the caller hands over."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from msgspec.structs import replace

from goldendb import backends
from goldendb.api.arguments import buffer_of, read_tolerance
from goldendb.api.result import Result
from goldendb.api.session import Session
from goldendb.compare.golden import input_digests
from goldendb.formats.native.tables import at, unknown
from goldendb.interop import driver, stopwatch
from goldendb.interop.arrays import to_host, unrounded
from goldendb.model.blob import fingerprint
from goldendb.model.case import Buffer, Bytes, Case
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, Damaged, UsageError
from goldendb.model.kernel import Kernel
from goldendb.model.masks import MASK_SUFFIX, has_mask, split
from goldendb.model.outcome import Output
from goldendb.model.run import Batch, Run, new_id, now
from goldendb.model.tolerance import EXACT, Tolerance
from goldendb.runner.judge import judged, with_damaged_golden
from goldendb.store.writer import save_runs
from goldendb.worker.gpu_lock import exclusive


@dataclass(frozen=True)
class Witness:
    """Each run is stored as a case with no launches, whose source is the Python that made it."""

    session: Session
    batch: Batch
    source: Kernel

    def check(
        self,
        name: str,
        outputs: Mapping[str, Any],
        inputs: Mapping[str, Any],
        tolerance: Mapping[str, Any] | None,
        backend: str | None,
    ) -> Result:
        if not outputs:
            raise UsageError("there is nothing to check. Name the arrays, as in check(y=y)")
        if not isinstance(inputs, Mapping) or not all(isinstance(key, str) for key in inputs):
            raise UsageError('inputs must be a dict of arrays by name, such as {"x": x}')
        if both := inputs.keys() & outputs.keys():
            raise UsageError(f"{min(both)!r} names both an input and an output. Rename the input")
        tolerances = _tolerances(tolerance, list(outputs))
        results: list[Buffer] = []
        stored_inputs: list[Buffer] = []
        arrays, gpus = {**outputs, **inputs}, []
        for key, given in arrays.items():
            with at(key):
                array, gpu = to_host(given)
                buffers = _buffers(key, unrounded(given, array), arrays)
            (results if key in outputs else stored_inputs).extend(buffers)
            gpus += [gpu] if gpu else []
        device = gpus[0] if gpus and backend != "cpu" else _device(backend or "cpu")
        declared = [
            replace(b, access="out", contents=None, tolerance=tolerances.get(b.name, EXACT)) for b in results
        ]
        case = Case(name, "", self.source, (), (*stored_inputs, *declared))
        return self._stored(self._judged(self._run(case, device, tuple(map(_output, results)))))

    def time(
        self, name: str, work: Callable[[], object], setup: Callable[[], object], backend: str
    ) -> Result:
        if not (callable(work) and callable(setup)):
            raise UsageError("time needs a function, such as lambda: kernel(x), and not what it returned")
        if _checked(backend) == "cuda":
            with driver.context_of():
                gpu = driver.current_uuid()
            # Other xdist workers keep their goldendb launches off the GPU meanwhile.
            with exclusive(gpu):
                timing, device = stopwatch.time_on_gpu(work, setup)
        else:
            timing, device = stopwatch.time_on_host(work, setup), _host()
        run = self._run(Case(name, "", self.source, (), ()), device, ())
        return self._stored(replace(run, verdict="pass", reason="it is only timed", timings=(timing,)))

    def _run(self, case: Case, device: DeviceInfo, outputs: tuple[Output, ...]) -> Run:
        run = Run(new_id(), self.batch.id, case.name, case.path, device, now(), "error")
        return replace(run, case=case, outputs=outputs, inputs_digest=fingerprint(input_digests(case)))

    def _judged(self, run: Run) -> Run:
        try:
            return judged(run, self.session.goldens.lookup(run))
        except Damaged as damage:
            return with_damaged_golden(run, damage)

    def _stored(self, run: Run) -> Result:
        self.session.goldens.copy_into_history([run])
        save_runs(self.session.store, self.batch, [run])
        return Result(self.session, run)


def _buffers(name: str, array: Array, taken: Container[str]) -> list[Buffer]:
    """A masked array becomes two: its values, with zero for those that are masked, and its mask."""
    if not has_mask(array):
        return [buffer_of(name, array)]
    if (mask_name := name + MASK_SUFFIX) in taken:
        raise CaseError(f"its mask is stored as {mask_name!r}, which names another array. Rename that array")
    values, mask = split(array)
    return [buffer_of(name, values), buffer_of(mask_name, mask)]


def _output(buffer: Buffer) -> Output:
    assert isinstance(buffer.contents, Bytes)
    return Output(buffer.name, buffer.dtype, buffer.shape, buffer.contents.data)


def _tolerances(given: Mapping[str, Any] | None, names: list[str]) -> dict[str, Tolerance]:
    """One for all the outputs, or a dict of them by name."""
    with at("tolerance"):
        if not (isinstance(given, dict) and any(isinstance(value, dict) for value in given.values())):
            return dict.fromkeys(names, read_tolerance(given))
        if strangers := given.keys() - set(names):
            raise unknown("output", str(strangers.pop()), names)
        return {name: read_tolerance(given.get(name)) for name in names}


def _checked(backend: str) -> str:
    if backend not in ("cuda", "cpu"):
        raise CaseError(
            f'the backend of a result computed in Python must be "cuda" or "cpu", not {backend!r}'
        )
    return backend


def _device(backend: str) -> DeviceInfo:
    if _checked(backend) == "cpu":
        return _host()
    with driver.context_of():
        return driver.current_device()


@cache
def _host() -> DeviceInfo:
    return backends.open_device("cpu").info
