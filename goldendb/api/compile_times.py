"""Finds the kernels whose compile times are wanted, and times them."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from goldendb.api.batches import Progress, Request, reporting
from goldendb.api.session import Session
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.includes import gather_kernel
from goldendb.formats.native.declarations import without_comments
from goldendb.formats.overrides import overridden
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.outcome import Finding
from goldendb.model.run import Run, new_id
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import BACKENDS, LANGUAGES, TOOLCHAINS, Target, language_of
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps
from goldendb.project import Project, under_root
from goldendb.runner.batch import record
from goldendb.runner.compile_times import CompileTimer, with_compile_speed
from goldendb.runner.judge import concluded
from goldendb.runner.selection import find_files
from goldendb.runner.toolchains import backends_for, names_of
from goldendb.store.writer import save_runs
from goldendb.worker import tasks

_BACKENDS = {backend.slang_target: name for name, backend in BACKENDS.items()}
_ENTRY = re.compile(r"((?:\[[^\]\n]*\]\s*)+)[\w<>]+\s+(\w+)\s*\(")
_STAGE = re.compile(r'shader\s*\(\s*"(\w+)"')


@dataclass(frozen=True)
class Compiles:
    """The options that `goldendb compile` does not share with `run`."""

    target: str | None  # Slang's name for it
    arch: str
    repeat: int
    entries: Sequence[str]


def time_compiles(session: Session, request: Request, options: Compiles, progress: Progress) -> None:
    request.check(project := session.project)
    new, old = specs = request.toolchains(project)
    backends = [_BACKENDS[options.target]] if options.target else ["vulkan", "cuda"]
    kinds = [TOOLCHAINS[spec.kind] for spec in specs if spec]
    if kinds and not options.target:
        backends = [next((b for b in backends if b in kinds[0].backends), kinds[0].backends[0])]
    backends_for(backends, project, specs)
    if not re.fullmatch(r"sm_\d+[af]?", options.arch):
        raise UsageError(f"{options.arch!r} is not an architecture such as sm_90")
    with Machine(1) as machine:  # one worker, so that the compiles do not slow each other
        # Slang is timed alone, and so needs no other compiler.
        names = names_of(
            machine, new, old, ["vulkan"] if all("vulkan" in k.backends for k in kinds) else backends
        )
        processor = machine.host.submit(tasks.describe_device, "cpu").result()
        contexts = [project.context(DeviceInfo(b, "any", "", ""), True, new) for b in backends]
        cases = list(_cases(project, [Path(path) for path in request.paths], contexts, options.entries))
        if not cases:
            raise UsageError(f"there is no kernel to compile in {', '.join(request.paths)}")
        batch = replace(project.new_batch("compile", request.labels), against_toolchain=names[1])
        earlier = replace(batch, id=new_id(), command="against", against_toolchain=None, labels={})
        timer = CompileTimer(
            machine, contexts[0].sources, batch.id, new, options.repeat, project.settings.timeout
        )

        def place(case: Case | Unrunnable, backend: str) -> tuple[str, DeviceInfo]:
            """The target, and what the series is keyed by: that, and the processor that compiled."""
            is_cuda = backend == "cuda" and isinstance(case, Case) and not case.kernel.is_shader
            name = options.arch if is_cuda else BACKENDS[backend].slang_target
            return str(Target(backend, name)), DeviceInfo("compile", name, processor.name, processor.driver)

        def job(case: Case | Unrunnable, backend: str) -> Steps[list[Run]]:
            target, device = place(case, backend)
            run = yield from timer.time(case, target, device)
            if not (old and run.build):
                return [run]
            then = yield from dataclasses.replace(timer, batch=earlier.id, toolchain=old).time(
                case, target, device
            )
            save_runs(session.store, earlier, [then])
            if not then.build:
                message = f"nothing was compared: the old toolchain gives {then.verdict} ({then.reason})"
                return [
                    concluded(run, Finding("skip" if then.verdict == "skip" else "error", "golden", message))
                ]
            limits = project.settings.slowdown_percent, timer.timeout
            run = replace(run, golden=then.id)
            return [(yield from with_compile_speed(machine, (run, then), specs, *limits, target))]

        progress.threshold = project.settings.slowdown_percent
        progress.compilers(*names)
        progress.started(batch, list(dict.fromkeys(place(*found)[1] for found in cases)), {})
        with reporting(request, progress):
            record(session.store, batch, (job(*found) for found in cases), machine, progress.finished)


def _cases(
    project: Project, paths: Sequence[Path], contexts: Sequence[ReadContext], entries: Sequence[str]
) -> Iterator[tuple[Case | Unrunnable, str]]:
    """Each distinct kernel of a file, with the first backend that takes it.

    In a folder, files that are no tests are taken for modules.
    """
    named = {under_root(project.root, path) for path in paths}
    plain = {path for path in named if path.is_file() and language_of(path.suffix)}
    files = [
        file.path
        for file in find_files([p for p in paths if under_root(project.root, p) not in plain], project.root)
    ]
    for file in dict.fromkeys([*files, *sorted(plain)]):
        if not (cases := read_cases(file, contexts[0])) and file in plain:
            cases = [overridden(_plain_kernel(file, contexts[0], entries), contexts[0])]
        distinct = {
            case.kernel.hash if isinstance(case, Case) else case.name: case for case in reversed(cases)
        }
        for case in reversed(distinct.values()):
            backends = [context.device.backend for context in contexts]
            if isinstance(case, Case) and not case.kernel.is_shader:
                backends = [
                    b for b in backends if BACKENDS[b].cuda_compiler and case.kernel.language in LANGUAGES
                ]
            yield from ((case, backend) for backend in backends[:1])


def _plain_kernel(path: Path, context: ReadContext, entries: Sequence[str]) -> Case:
    language = language_of(path.suffix) or "slang"
    stages = _marked_entries(read_text(path)) if LANGUAGES[language].is_shader else {}
    chosen = list(entries or stages or ["main"] * (language == "glsl"))
    if not chosen and LANGUAGES[language].is_shader:
        raise UsageError(f"{path.name} marks no entry with [shader] or [numthreads]. Name one with --entry")
    try:
        kernel = gather_kernel(path, context.sources, language, chosen)
    except CaseError as error:
        raise UsageError(str(error)) from None
    if kernel.is_shader:
        options = kernel.shader or ShaderOptions()
        kernel = replace(
            kernel, shader=replace(options, stages=tuple(stages.get(name, "compute") for name in chosen))
        )
    return Case(context.relative(path), "", kernel, (), ())


def _marked_entries(text: str) -> dict[str, str]:
    """With their stages."""
    live = set(re.findall(r"\w+", without_comments(text)))
    return {
        name: stage[1] if (stage := _STAGE.search(attributes)) else "compute"
        for attributes, name in _ENTRY.findall(text)
        if name in live and re.search(r"shader|numthreads", attributes)
    }
