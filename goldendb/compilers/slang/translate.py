"""Runs Slang in this process: a kernel in, generated code and reflection out."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_bool, c_char_p, c_int, c_uint32, c_void_p
from dataclasses import dataclass
from itertools import chain, count, groupby, product
from typing import Any

from goldendb.compilers.slang.diagnostics import error_codes, failure
from goldendb.compilers.slang.library import Slang, method, take
from goldendb.compilers.slang.reflect import Reflector
from goldendb.compilers.workspace import Workspace
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel
from goldendb.model.reflection import Reflection
from goldendb.model.shader import ShaderOptions

_STAGES = {"vertex": 1, "pixel": 5, "fragment": 5, "compute": 6}  # SlangStage
_TYPE_ARGUMENT = 1  # SpecializationArg::Kind::Type
_STAGED_PROFILE = re.compile(r"^[cvp]s(?=_\d+_\d)")  # as in cs_6_0; stages come with the entries here
_SUFFIXES = {"spirv": ".spv", "cpp": ".cpp", "cuda": ".cu", "hlsl": ".hlsl"}


@dataclass(frozen=True)
class Translation:
    code: bytes  # of all entry points; C++ and CUDA lack their `prelude`
    reflection: Reflection
    diagnostics: str
    seconds: dict[str, float]
    conformances: tuple[str, ...]  # those that were linked, as slangc spells them


def translate(
    slang: Slang, space: Workspace, target: str, flags: Sequence[str] = (), generate: bool = True
) -> Translation:
    """`target` and `flags` are slangc's. The flags come before the kernel's own, which win."""
    session = slang.session  # what it reads as it starts is no part of one compile
    with space.trace.watching(space.main.parent), ExitStack() as owned:
        job = _Job(slang, session, space, owned, ["-target", target, *flags])
        with job.stage("parse"):
            module = job.load()
        with job.stage("link"):
            program = job.link(module)
        with job.stage("generate"):
            code = job.generate(program) if generate else b""
        return Translation(code, job.reflect(program), job.diagnostics, job.seconds, tuple(job.conformances))


def command_lines(
    kernel: Kernel, target: str, flags: Sequence[str], conformances: Sequence[str] = ()
) -> list[list[str]]:
    """The arguments with which slangc does what `translate` does, in a folder with the kernel's files.

    slangc cannot link entries of one name from two files, so each file has a line. It has no option for global
    type arguments, so a kernel with those has none.
    """
    options, lines = kernel.shader or ShaderOptions(), list[list[str]]()
    common = [
        "-target",
        target,
        *_unstaged([*flags, *kernel.options]),
        *(f"-I{d}" for d in kernel.include_dirs),
    ]
    common += ["-module-name", "main"]
    common += (word for conformance in conformances for word in ("-conformance", conformance))
    types = [word for name in options.entry_types for word in ("-specialize", name)]
    for file, entries in groupby(() if options.global_types else _entries(kernel), lambda entry: entry[0]):
        each = [["-entry", function, "-stage", stage, *types] for _, function, stage in entries]
        output = f"goldendb-{len(lines)}{_SUFFIXES[target]}"
        whole = ["-whole-program"] * (len(each) > 1)
        lines.append([*common, file, *chain.from_iterable(each), *whole, "-o", output])
    return lines


def spelled_conformance(concrete: str, interface: str, number: int | None) -> str:
    return f"{concrete}:{interface}" + f"={number}" * (number is not None)


def _entries(kernel: Kernel) -> Iterator[tuple[str, str, str]]:
    """The file, function and stage of each. An entry in another file is spelled FILE:NAME."""
    stages = kernel.shader and kernel.shader.stages
    for name, stage in zip(kernel.entries, stages or ["compute"] * len(kernel.entries), strict=True):
        file, _, function = name.rpartition(":")
        yield (file, function, stage) if file in kernel.files else (kernel.main, name, stage)


def _unstaged(arguments: Sequence[str]) -> list[str]:
    return [_STAGED_PROFILE.sub("sm", argument) for argument in arguments]


class _Job:
    def __init__(
        self, slang: Slang, session: int, space: Workspace, owned: ExitStack, flags: list[str]
    ) -> None:
        self.slang, self.space, self.owned = slang, space, owned
        self.full_name = Reflector(slang).full_name
        self.options = space.kernel.shader or ShaderOptions()
        self.messages: list[str] = []
        self.chosen_ids: dict[tuple[str, str], int] = {}
        self.seconds: dict[str, float] = {}
        self.conformances: list[str] = []
        self.session = self._open(
            session, [*flags, *space.kernel.options, *(f"-I{d}" for d in space.include_dirs)]
        )

    @property
    def diagnostics(self) -> str:
        return self.space.in_users_terms("".join(dict.fromkeys(self.messages)))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - start

    def _open(self, global_session: int, arguments: list[str]) -> int:
        # Only a request reports what is wrong with a flag. Its session then has all the options.
        request = self.slang.call("spCreateCompileRequest", c_void_p, global_session)
        self.owned.callback(self.slang.call, "spDestroyCompileRequest", None, request)
        arguments = _unstaged(arguments)
        words = (c_char_p * len(arguments))(*(argument.encode() for argument in arguments))
        if self.slang.call("spProcessCommandLineArguments", c_int, request, words, len(arguments)) < 0:
            raise CaseError(
                f"Slang refuses the options: {self.slang.text('spGetDiagnosticOutput', request).strip()}"
            )
        session = c_void_p()
        self.slang.call("spCompileRequest_getSession", c_int, request, byref(session))
        return self._own(session)

    def _own(self, instance: c_void_p) -> int:
        assert instance.value
        self.owned.callback(method, instance.value, "release")
        return instance.value

    def _checked(self, instance: int, name: str, *arguments: Any) -> Any:
        """Calls a method whose last parameter takes diagnostics, and which gives a status or an object."""
        blob = c_void_p()
        result = method(instance, name, *arguments, byref(blob))
        self.messages.append(take(blob).decode(errors="replace"))
        if result is None or result < 0 or error_codes(self.messages[-1]):
            raise failure(self.diagnostics or f"Slang failed in {name}, and gave no reason")
        return result

    def _create(self, instance: int, name: str, *arguments: Any, after: tuple[int, ...] = ()) -> int:
        created = c_void_p()
        self._checked(instance, name, *arguments, byref(created), *after)
        return self._own(created)

    def load(self) -> int:
        kernel = self.space.kernel
        source = kernel.files[kernel.main].text
        return int(
            self._checked(self.session, "loadModuleFromSourceString", "main", str(self.space.main), source)
        )

    def _load_other(self, file: str) -> int:
        path, source = str(self.space.sources / file), self.space.kernel.files[file].text
        return int(self._checked(self.session, "loadModuleFromSourceString", "other", path, source))

    def link(self, module: int) -> int:
        parts = [self._specialize(module, module, self.options.global_types)]
        for file, function, stage in _entries(self.space.kernel):
            home = module if file == self.space.kernel.main else self._load_other(file)
            parts += [home] * (home != module)
            entry = self._create(home, "findAndCheckEntryPoint", function, _STAGES[stage])
            parts.append(self._specialize(entry, module, self.options.entry_types))
        for concrete, interface, number in self._conformances(module, parts):
            chosen = (-1 if number is None else number,)
            name = "createTypeConformanceComponentType"
            parts.append(self._create(self.session, name, concrete, interface, after=chosen))
            names = self.full_name(concrete), self.full_name(interface)
            self.conformances.append(spelled_conformance(*names, number))
            if number is not None:
                self.chosen_ids[names] = number
        return self._create(self._compose(parts), "link")

    def _compose(self, parts: list[int]) -> int:
        array = (c_void_p * len(parts))(*parts)
        return self._create(self.session, "createCompositeComponentType", array, len(parts))

    def _conformances(self, module: int, parts: list[int]) -> list[tuple[int, int, int | None]]:
        """Those that the case states, and those that its values of interface type need."""
        found = [(self._find(module, a), self._find(module, b), n) for a, b, n in self.options.conformances]
        if not self.options.concrete_types:
            return found
        layout, reflector = self._checked(self._compose(parts), "getLayout", 0), Reflector(self.slang)
        reflector.program(layout)
        stated = {(self.full_name(concrete), self.full_name(interface)) for concrete, interface, _ in found}
        taken = [number for _, _, number in found if number is not None]
        free = count(max(taken, default=0) + 1)
        for concrete, interface in product(
            self._concrete_types(layout).values(), reflector.interfaces.values()
        ):
            needed = (self.full_name(concrete), self.full_name(interface)) not in stated
            if needed and self.slang.call("spReflection_isSubType", c_bool, layout, concrete, interface):
                found.append((concrete, interface, next(free) if taken else None))
        return found

    def _concrete_types(self, layout: int) -> dict[str, int]:
        """A name that Slang does not know matters only if its layout does, which the binder finds out."""
        names = self.options.concrete_types
        found = {
            name: self.slang.call("spReflection_FindTypeByName", c_void_p, layout, name) for name in names
        }
        return {name: type_ for name, type_ in found.items() if type_}

    def _specialize(self, component: int, module: int, names: Sequence[str]) -> int:
        if not names:
            return component
        wanted = method(component, "getSpecializationParamCount")
        if wanted != len(names):
            raise CaseError(f"the shader takes {wanted} type arguments, but is given {', '.join(names)}")
        words = [word for name in names for word in (_TYPE_ARGUMENT, self._find(module, name))]
        return self._create(component, "specialize", (c_void_p * len(words))(*words), len(names))

    def _find(self, component: int, name: str) -> int:
        found = self.slang.call(
            "spReflection_FindTypeByName", c_void_p, self._checked(component, "getLayout", 0), name
        )
        if not found:
            raise CaseError(f"{self.space.kernel.main} has no type named {name}")
        return int(found)

    def generate(self, program: int) -> bytes:
        code = c_void_p()
        if len(self.space.kernel.entries) == 1:
            self._checked(program, "getEntryPointCode", 0, 0, byref(code))
        else:
            self._checked(program, "getTargetCode", 0, byref(code))
        return take(code)

    def reflect(self, program: int) -> Reflection:
        layout, reflector = self._checked(program, "getLayout", 0), Reflector(self.slang)
        parameters, entries = reflector.program(layout)
        types, ids = {}, defaultdict[str, dict[str, int]](dict)
        for (name, concrete), (key, interface) in product(
            self._concrete_types(layout).items(), list(reflector.interfaces.items())
        ):
            if self.slang.call("spReflection_isSubType", c_bool, layout, concrete, interface):
                types[name] = reflector.type(self._checked(self.session, "getTypeLayout", concrete, 0, 0))
                ids[key][name] = self._dispatch_id(concrete, interface)
        scope = reflector.scope(self.slang.call("spReflection_getGlobalParamsVarLayout", c_void_p, layout))
        return Reflection(parameters, entries, types, dict(ids), scope=scope)

    def _dispatch_id(self, concrete: int, interface: int) -> int:
        number = c_uint32()  # Slang's answer ignores an id that was chosen
        method(self.session, "getTypeConformanceWitnessSequentialID", concrete, interface, byref(number))
        return self.chosen_ids.get((self.full_name(concrete), self.full_name(interface)), number.value)
