"""Finds the kernels whose compile times are wanted, and times them."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from goldendb.api.batches import Progress, reporting
from goldendb.api.request import Request
from goldendb.api.session import Session
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.native.kernel import KernelReader
from goldendb.formats.native.spelling import NO_PARAMS
from goldendb.formats.native.tables import CaseTable
from goldendb.formats.overrides import overridden
from goldendb.model.build import ToolchainSpec
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.run import Run, new_id
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import BACKENDS, LANGUAGES, TOOLCHAINS, Target, language_of
from goldendb.model.text import listed, without_comments
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps
from goldendb.project import Project, name_from, under_root
from goldendb.runner.batch import record
from goldendb.runner.compile_times import CompileTimer
from goldendb.runner.rivals import case_among
from goldendb.runner.selection import find_files
from goldendb.runner.toolchains import backends_for, names_of
from goldendb.store.writer import save_runs
from goldendb.worker import tasks

Reader = Callable[[ReadContext], list[Case | Unrunnable]]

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
    new, old = request.toolchains(project)
    backends = _backends(project, options, [spec for spec in (new, old) if spec])
    with Machine(1) as machine:  # one worker, so that the compiles do not slow each other
        # Slang is timed alone, and so needs no other compiler.
        names = names_of(
            machine, new, old, ["vulkan"] if "slangc" in (new and new.kind, old and old.kind) else backends
        )
        processor = machine.host.submit(tasks.describe_device, "cpu").result()
        context = project.context(DeviceInfo(backends[0], "any", "", ""), True, new)
        files = _files(project, request.paths, options.entries)
        cases = [_placed(case, backends, options, processor) for case in _distinct(files, context)]
        if not cases:
            raise UsageError(f"there is no kernel to compile in {listed(request.paths)}")
        batch = replace(project.new_batch("compile", request.labels), against_toolchain=names[1])
        earlier = replace(batch, id=new_id(), command="against", against_toolchain=None, labels={})
        timer = CompileTimer(
            machine, context.sources, batch.id, new, options.repeat, project.settings.timeout
        )
        old_timer = dataclasses.replace(timer, batch=earlier.id, toolchain=old)
        old_context = dataclasses.replace(context, toolchain=old)

        def job(case: Case | Unrunnable, target: str, device: DeviceInfo) -> Steps[list[Run]]:
            run = yield from timer.time(case, target, device)
            if not (old and run.is_built):
                return [run]
            as_old = case_among(files[case.path](old_context), case.path, case.variant)
            save_runs(session.store, earlier, [then := (yield from old_timer.time(as_old, target, device))])
            return [(yield from timer.compared(run, then, old, target, progress.threshold))]

        progress.threshold = project.settings.slowdown_percent
        progress.compilers(*names)
        progress.started(batch, list(dict.fromkeys(device for _, _, device in cases)), {})
        with reporting(request, progress):
            record(session.store, batch, (job(*found) for found in cases), machine, progress.finished)


def _backends(project: Project, options: Compiles, specs: Sequence[ToolchainSpec]) -> list[str]:
    """A kernel is compiled for the first of these that takes its language."""
    if not re.fullmatch(r"sm_\d+[af]?", options.arch):
        raise UsageError(f"{options.arch!r} is not an architecture such as sm_90")
    backends = [_BACKENDS[options.target]] if options.target else ["vulkan", "cuda"]
    if specs and not options.target:
        backends = [next(b for b in (*backends, "cpu") if b in TOOLCHAINS[specs[0].kind].backends)]
    backends_for(backends, project, specs)  # which refuses a toolchain that does not fit
    return backends


def _placed(
    case: Case | Unrunnable, backends: Sequence[str], options: Compiles, processor: DeviceInfo
) -> tuple[Case | Unrunnable, str, DeviceInfo]:
    """With its target, and what its series is keyed by: that, and the processor that compiles."""
    is_cuda = isinstance(case, Case) and not case.kernel.is_shader
    backend = next((b for b in backends if BACKENDS[b].cuda_compiler or not is_cuda), backends[0])
    name = options.arch if is_cuda and backend == "cuda" else BACKENDS[backend].slang_target
    if isinstance(case, Case) and case.kernel.language not in LANGUAGES:
        case = Unrunnable(case.path, case.variant, "skip", "it has no source to compile")
    elif is_cuda and not BACKENDS[backend].cuda_compiler:
        case = Unrunnable(case.path, case.variant, "skip", f"CUDA C++ cannot be compiled to {name}")
    return case, str(Target(backend, name)), DeviceInfo("compile", name, processor.name, processor.driver)


def _files(project: Project, paths: Sequence[str], entries: Sequence[str]) -> dict[str, Reader]:
    """By their names. A source that is no test counts where it is named, and is taken for a module in a folder."""
    named = {path: under_root(project.root, path) for path in paths}
    plain = [file for file in named.values() if file.is_file() and language_of(file.suffix)]
    found = find_files([path for path, file in named.items() if file not in plain], project.root)

    def read(file: Path, variants: Collection[str], context: ReadContext) -> list[Case | Unrunnable]:
        cases = [c for c in read_cases(file, context) if not variants or c.variant in variants]
        return cases or (
            [overridden(_plain_kernel(file, context, entries), context)] if file in plain else []
        )

    chosen = {file.path: () if file.is_whole else file.variants for file in found} | dict.fromkeys(plain, ())
    return {name_from(project.root, file): partial(read, file, variants) for file, variants in chosen.items()}


def _distinct(files: dict[str, Reader], context: ReadContext) -> Iterator[Case | Unrunnable]:
    """The first case for each kernel of a file."""
    for read in files.values():
        seen = set()
        for case in read(context):
            if (
                key := (case.kernel.hash, case.kernel.commands) if isinstance(case, Case) else case.name
            ) not in seen:
                seen.add(key)
                yield case


def _plain_kernel(path: Path, context: ReadContext, entries: Sequence[str]) -> Case:
    language = language_of(path.suffix) or "slang"
    stages = _marked_entries(read_text(path)) if LANGUAGES[language].is_shader else {}
    chosen = list(entries or stages or ["main"] * (language == "glsl"))
    if not chosen and LANGUAGES[language].is_shader:
        raise UsageError(
            f"{path.name} has no entry point marked with [shader] or [numthreads]. Name one with --entry"
        )
    try:
        kernel = KernelReader(CaseTable(), NO_PARAMS, path.parent, context.sources).read(
            path, language, chosen
        )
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
