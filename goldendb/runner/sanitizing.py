"""Puts a run through its backend's sanitizer, unless an earlier run has the answer."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

import goldendb
from goldendb.model.blob import Blob, fingerprint
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import GoldenDBError, StoreError
from goldendb.model.outcome import Finding
from goldendb.model.run import Run
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, result_of
from goldendb.runner.cache import Builder
from goldendb.store.runs import sanitizer_findings

# `usual` is what is cheap: on the cpu backend, and up to a size.
Sanitize = Literal["off", "usual", "full"]
COVERAGE = "only the cuda backend has a sanitizer, and CUDA C++ on cpu"


def is_checked_on_cpu(case: Case, device: DeviceInfo) -> bool:
    return device.backend == "cpu" and case.kernel.language == "cuda"


def is_checked(case: Case, device: DeviceInfo, is_full: bool) -> bool:
    return is_checked_on_cpu(case, device) or (is_full and device.backend == "cuda")


@dataclass(frozen=True)
class Sanitizer:
    machine: Machine
    builder: Builder
    is_full: bool
    timeout: float
    toolchain: ToolchainSpec | None

    def checked(self, run: Run, case: Case) -> Steps[Run]:
        """`case` is the run's, before it was bound."""
        if any(finding.verdict == "timeout" for finding in run.findings):
            return run
        if not is_checked(case, run.device, self.is_full):
            return _with(run, _unchecked("warning", COVERAGE)) if self.is_full else run
        assert run.case
        # A build that was given, and not compiled, has no key.
        code = [run.build_key, run.kernel_hash, run.build and run.build.binary, goldendb.__version__]
        launch = [run.inputs_digest, run.plan, run.case.buffers, sorted(case.allowed_races)]
        # A full check answers for the usual one too.
        for is_full in dict.fromkeys([True, self.is_full]):
            key = fingerprint([code, launch, is_full])[:32]
            if (findings := sanitizer_findings(self.builder.store, run.name, key)) is not None:
                break
        try:
            if findings is None:
                findings = yield from (self._on_cpu if run.device.backend == "cpu" else self._on_gpu)(
                    run, case
                )
        except StoreError:
            raise
        except GoldenDBError as error:
            if run.outputs is None:
                return run  # it has met the same fault
            return _with(run, _unchecked("error" if self.is_full else "warning", str(error)))
        return _with(replace(run, sanitizer_key=key), *findings)

    def _on_cpu(self, run: Run, case: Case) -> Steps[tuple[Finding, ...]]:
        from goldendb.worker.cpu_sanitizer import ALL_WORK, USUAL_WORK, check_on_cpu

        spec = replace(self.toolchain or ToolchainSpec("host"), kind="sanitizer")
        built = yield from self.builder.build(case.kernel, run.device.target, self.timeout, None, spec)
        case, work = _without_sources(case), ALL_WORK if self.is_full else USUAL_WORK
        findings, stop = yield from result_of(
            self.machine.host.submit(check_on_cpu, case, built.build, self.timeout, work)
        )
        if stop and run.outputs is not None:
            raise GoldenDBError(f"it stopped early, with {stop}")
        return findings

    def _on_gpu(self, run: Run, case: Case) -> Steps[tuple[Finding, ...]]:
        from goldendb.worker.sanitizer import check_on_gpu, with_line_info

        assert run.case
        build = run.recording if case.kernel.is_function else run.build
        if build is None:
            raise GoldenDBError("it checks a function's recording, and this run has none")
        if (lined := with_line_info(case)) is not case:
            built = yield from self.builder.build(
                lined.kernel, run.device.target, self.timeout, None, self.toolchain
            )
            build = built.build
        task = self.machine.pool("cuda").submit(check_on_gpu, _without_sources(run.case), build, self.timeout)
        return (yield from result_of(task))


def _without_sources(case: Case) -> Case:
    """Their names stay, for the findings."""
    return replace(case, kernel=replace(case.kernel, files=dict.fromkeys(case.kernel.files, Blob(b""))))


def _unchecked(verdict: Literal["error", "warning"], reason: str) -> Finding:
    return Finding(verdict, "sanitizer", f"the sanitizer has not checked it: {reason}")


def _with(run: Run, *findings: Finding) -> Run:
    """They come first, since they name the line."""
    return replace(run, findings=(*findings, *run.findings))
