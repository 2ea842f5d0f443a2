"""Finds the shaders whose compile times are wanted, and times them."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from goldendb.api.batches import Progress
from goldendb.api.session import Session
from goldendb.formats import read_cases
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.includes import gather_kernel
from goldendb.formats.native.declarations import without_comments
from goldendb.formats.sources import SourceTree
from goldendb.model.case import Case, Unrunnable
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import BACKENDS, language_of
from goldendb.pool.machine import Machine
from goldendb.project import Project, under_root
from goldendb.runner.compile_times import time_compiles
from goldendb.runner.selection import find_files
from goldendb.worker import tasks

_BACKENDS = {backend.slang_target: name for name, backend in BACKENDS.items()}
_ENTRY = re.compile(r"((?:\[[^\]\n]*\]\s*)+)[\w<>]+\s+(\w+)\s*\(")
_STAGE = re.compile(r'shader\s*\(\s*"(\w+)"')


def time_shaders(
    session: Session,
    paths: Sequence[str],
    target: str,
    repeat: int,
    entries: Sequence[str],
    progress: Progress,
) -> None:
    with Machine(1) as machine:  # one worker, so that the compiles do not slow each other
        device = _compile_device(machine, target)
        cases = _shader_cases(session.project, [Path(path) for path in paths], target, entries)
        if not cases:
            raise UsageError(f"there is no Slang or HLSL kernel in {', '.join(paths)}")
        progress.started(batch := session.project.new_batch("compile"), [device], {})
        tree = SourceTree(session.project.root)
        time_compiles(session.store, machine, batch, cases, device, repeat, progress.finished, tree)


def _compile_device(machine: Machine, target: str) -> DeviceInfo:
    """What a compile's series is keyed by: Slang's target, and the processor that compiled."""
    processor = machine.host.submit(tasks.describe_device, "cpu").result()
    return DeviceInfo("compile", target, processor.name, processor.driver)


def _shader_cases(
    project: Project, paths: Sequence[Path], target: str, entries: Sequence[str]
) -> list[Case | Unrunnable]:
    """One case for each distinct kernel of a file. In a folder, files that are no tests are taken for modules."""
    context = project.context(DeviceInfo(_BACKENDS[target], "any", "", ""), ignore_conditions=True)
    named = {under_root(project.root, path) for path in paths}
    found: list[Case | Unrunnable] = []
    for file in find_files(paths, project.root):
        cases = read_cases(file.path, context)
        if not cases and file.path in named and file.path.suffix in (".slang", ".hlsl"):
            cases = [_plain_shader(file.path, context, entries)]
        distinct = {
            case.kernel.hash if isinstance(case, Case) else case.name: case for case in reversed(cases)
        }
        found += [case for case in distinct.values() if not isinstance(case, Case) or case.kernel.is_shader]
    return found


def _plain_shader(path: Path, context: ReadContext, entries: Sequence[str]) -> Case:
    text = read_text(path)
    live = set(re.findall(r"\w+", without_comments(text)))
    stages = {
        name: stage[1] if (stage := _STAGE.search(attributes)) else "compute"
        for attributes, name in _ENTRY.findall(text)
        if name in live and re.search(r"shader|numthreads", attributes)
    }
    if not (chosen := list(entries or stages)):
        raise UsageError(f"{path.name} marks no entry with [shader] or [numthreads]. Name one with --entry")
    try:
        kernel = gather_kernel(path, context.sources, language_of(path.suffix) or "slang", chosen)
    except CaseError as error:
        raise UsageError(str(error)) from None
    options = replace(
        kernel.shader or ShaderOptions(), stages=tuple(stages.get(name, "compute") for name in chosen)
    )
    return Case(context.relative(path), "", replace(kernel, shader=options), (), ())
