"""Finds out what works on this machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from goldendb.api.session import Location, open_session
from goldendb.compilers import spirv_tools
from goldendb.model.errors import GoldenDBError, NoDatabase
from goldendb.model.targets import BACKENDS, LANGUAGES, TOOLCHAINS
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.project import Project, find_project
from goldendb.report.summary import device_line

Check = tuple[bool, str]  # whether it works, and what was found
_TOOLS = {spirv_tools.VALIDATOR: "to find invalid SPIR-V", spirv_tools.DISASSEMBLER: "for --generated"}


@dataclass(frozen=True)
class Section:
    title: str
    checks: list[Check]
    is_healthy: bool = True  # false only where the project cannot run without it


def project_root() -> Path:
    return find_project().root


def examine(location: Location) -> Iterator[Section]:
    project = find_project()
    defaults = chosen_backends((), project)
    with Machine() as machine:
        for backend in BACKENDS:
            machine.start(backend)
        for backend in BACKENDS:
            checks = list(_backend_checks(machine, backend))
            is_usable = checks[0][0] and any(works for works, _ in checks[1:])
            yield Section(
                backend + " (the default)" * (backend in defaults),
                checks,
                is_usable or backend not in defaults,
            )
        if names := project.settings.toolchains:
            yield Section("toolchains", [_toolchain_check(machine, project, name) for name in names])
    yield Section("SPIR-V tools", [_tool_check(*tool) for tool in _TOOLS.items()])
    if problem := project.git_problem:
        yield Section("git", [(False, problem)])
    check = _database_check(project, location)
    yield Section("database", [check], check[0])


def _backend_checks(machine: Machine, backend: str) -> Iterator[Check]:
    device = machine.device(backend)
    if isinstance(device, str):
        yield False, device
        return
    yield True, device_line(device)
    titles = {"slang": "Slang and HLSL"}
    if BACKENDS[backend].cuda_compiler:
        titles = {"cuda": LANGUAGES["cuda"].title, **titles}
    if backend in TOOLCHAINS["glslang"].backends:
        titles["glsl"] = LANGUAGES["glsl"].title
    for language, title in titles.items():
        try:
            toolchain = machine.toolchain(language, backend).result()
            problem = toolchain.problem(device)
            yield problem is None, f"{title}: {problem or toolchain}"
        except GoldenDBError as error:
            yield False, f"{title}: {error}"


def _toolchain_check(machine: Machine, project: Project, name: str) -> Check:
    try:
        kind = TOOLCHAINS[(spec := project.toolchain(name)).kind]
        # For SPIR-V, a slangc needs no second compiler.
        backend = "vulkan" if "vulkan" in kind.backends else kind.backends[0]
        return True, f"{name}: {machine.toolchain(kind.languages[0], backend, spec).result()}"
    except GoldenDBError as error:
        return False, f"{name}: {error}"


def _tool_check(program: str, purpose: str) -> Check:
    try:
        return True, f"{program}, {purpose}: {spirv_tools.version(program)}"
    except GoldenDBError as error:
        return False, f"{program}, {purpose}: {error}"


def _database_check(project: Project, location: Location) -> Check:
    try:
        with open_session(location, project=project) as session:
            return True, session.store.name
    except GoldenDBError as error:
        return isinstance(error, NoDatabase), str(error)
