"""Writes a case as an ordinary `NAME.case.toml`, with its sources and arrays."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goldendb.compilers.workspace import write_sources
from goldendb.formats.native import npy
from goldendb.formats.native.functions import source_language
from goldendb.formats.native.spelling import spell_dtype, spell_layout, spell_values, toml_key, toml_value
from goldendb.formats.native.tables import Table, at
from goldendb.formats.native.tensor_maps import spell_tensor_map
from goldendb.model.blob import Blob
from goldendb.model.case import Arange, Buffer, Bytes, Case, Dim3, Fill, Launch, Random, Return, Value
from goldendb.model.dtypes import view, widened
from goldendb.model.errors import CaseError, UsageError
from goldendb.model.expectations import ExpectedValues
from goldendb.model.kernel import BINARY, LIBRARY, PRE_INCLUDE, SEARCH_OPTIONS, Kernel, Unit
from goldendb.model.outcome import Output
from goldendb.model.shader import PathBindings, Sampler, Texture, spell_path
from goldendb.model.targets import LANGUAGES
from goldendb.model.tolerance import Tolerance

SUFFIX = ".case.toml"


def write_case(case: Case, folder: Path, name: str, comment: str = "") -> Path:
    """Gives the case file. Sources keep their paths, arrays go in `NAME.data`, and files there are replaced.

    Raises `CaseError`, before anything is written, for a case that the format cannot hold.
    """
    _check_native(case)
    document = _Document(case, f"{name}.data")
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    text = heading + "\n".join(document.lines()) + "\n"
    if Path(name).name != name:
        raise CaseError(f"{name!r} is not the name of a file")
    # The case file comes last, so that an interrupted write leaves no case with parts missing.
    files = {**document.arrays, name + SUFFIX: text.encode()}
    try:
        for path in (*case.kernel.files, *case.kernel.links, *files):
            if not (folder / path).resolve().is_relative_to(folder.resolve()):
                raise CaseError(f"the path {path!r} leads outside {folder}")
        if case.kernel.files:  # one that is `in_place` has none, and its include folders lie elsewhere
            write_sources(case.kernel, folder)
        for path, data in files.items():
            _write(folder / path, data)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return folder / (name + SUFFIX)


def in_place(kernel: Kernel, root: Path, folder: Path) -> Kernel:
    """For a case in `folder` that uses the files of the project at `root` where they are, and not copies."""
    base = (root / kernel.base).resolve()

    def moved(path: str) -> str:
        return path if posixpath.isabs(path) else os.path.relpath(base / path, folder.resolve())

    def placed(unit: Unit) -> Unit:
        first = {word: _stored_pre_include(unit, kernel, word) for word in unit.options}
        return Unit(
            moved(unit.main),
            tuple(PRE_INCLUDE + moved(path) if (path := first[word]) else word for word in unit.options),
            tuple(map(moved, unit.include_dirs)),
            {name: tuple(map(moved, paths)) for name, paths in unit.search_paths.items()},
        )

    whole = kernel.with_units(list(map(placed, kernel.units)))
    return msgspec.structs.replace(whole, files={}, links={}, folders=())


def file_name(text: str) -> str:
    """A name that is safe on every file system, such as `scale_float_4` for `scale<float, 4>`."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:80] or "unnamed"


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        path.write_bytes(data)


def _check_native(case: Case) -> None:
    if not case.launches:
        raise CaseError(f"{case.name} launches no kernel, so there is no case to write")
    if case.kernel.language == LIBRARY and case.kernel.files:
        raise CaseError(f"{case.name} calls a `binary`, which is not stored")
    is_native = case.bindings is None or (isinstance(case.bindings, PathBindings) and case.bindings.complete)
    if not is_native or not all(isinstance(e, ExpectedValues) for e in case.expectations):
        raise CaseError(f"{case.name} has bindings or expectations that a {SUFFIX} file cannot hold")


class _Document:
    def __init__(self, case: Case, data_folder: str) -> None:
        self._case, self._data_folder = case, data_folder
        self.arrays: dict[str, bytes] = {}

    def lines(self) -> Iterator[str]:
        case, kernel = self._case, self._case.kernel
        launches = [
            _call(one) if kernel.is_function else _launch(one, kernel.is_shader) for one in case.launches
        ]
        yield from _pairs(
            {"binary" if kernel.language in (BINARY, LIBRARY) else "source": kernel.main}
            | (launches[0] if len(launches) == 1 else {})
            | _given(
                language=kernel.language in LANGUAGES
                and source_language(kernel.main) != kernel.language
                and kernel.language,
                options=_options(kernel.units[0], kernel),
                link=[_linked(unit, kernel) for unit in kernel.linked],
                timeout=case.timeout,
                xfail=case.xfail,
                bytes=case.bytes_moved,
                flops=case.flops,
                slowdown_percent=case.slowdown_percent,
                allow_races=case.allowed_races,
            )
            | ({"flags_from": False} if kernel.project_flags else {})  # `options` has them all
        )
        for launch in launches if len(launches) > 1 else ():
            yield from ("", "[[launches]]", *_pairs(launch))
        if keywords := case.launches[0].keywords:
            yield from ("", "[params]", *_pairs(dict(keywords)))
        yield from ("", "[args]", *_pairs(self._arguments()))
        if symbols := {buffer.name: self._buffer(buffer) for buffer in case.buffers if buffer.symbol}:
            yield from ("", "[symbols]", *_pairs(symbols))
        if returns := {buffer.name: self._returned(buffer) for buffer in case.buffers if buffer.returned} or {
            rules.name: self._declared(rules) for rules in case.returns
        }:
            yield from ("", "[returns]", *_pairs(returns))

    def _returned(self, buffer: Buffer) -> Table:
        return {
            key: value
            for key, value in self._buffer(buffer).items()
            if key not in ("dtype", "shape", "access")
        }

    def _declared(self, rules: Return) -> Table:
        """Before the function has run, it has the type of its expectation."""
        found = rules.expected or Output(rules.name, "uint8", (), Blob(b""))
        buffer = Buffer(
            rules.name,
            found.dtype,
            found.shape,
            "out",
            None,
            (),
            rules.tolerance,
            rules.partial,
            rules.unordered,
            returned=True,
        )
        table = self._returned(buffer)
        if rules.expected:
            table["expect"] = self._array(buffer, found.data, ".expect")
            table["expect_tolerance"] = _tolerance(rules.expect_tolerance) or {"ulp": 0}
        return table

    def _arguments(self) -> Table:
        case = self._case
        tables = {value.name: _value(value) for value in case.values}
        tables |= {
            buffer.name: self._buffer(buffer)
            for buffer in case.buffers
            if not (buffer.symbol or buffer.returned)
        }
        tables |= {sampler.name: {"sampler": _sampler(sampler)} for sampler in case.samplers}
        order = [name for launch in case.launches for name in launch.arguments]
        if isinstance(case.bindings, PathBindings):
            order = [spell_path(assignment.path) for assignment in case.bindings.assignments]
        return {name: tables[name] for name in [*order, *tables]}

    def _buffer(self, buffer: Buffer) -> Table:
        with at(buffer.name):
            table = self._contents(buffer)
            # A .npy file states any layout itself.
            if spell_dtype(buffer.dtype) or "file" not in table:
                table = {"dtype": spell_layout(buffer.dtype), "shape": buffer.shape} | table
        table |= _given(
            access=buffer.access != "in" and buffer.access,
            partial=buffer.partial,
            unordered=buffer.unordered,
            tolerance=_tolerance(buffer.tolerance),
            texture=buffer.texture and _texture(buffer.texture, self._case.kernel.is_shader),
        )
        expectations = (e for e in self._case.expectations if isinstance(e, ExpectedValues))
        if expected := next((e for e in expectations if e.buffer == buffer.name), None):
            table["expect"] = self._array(buffer, expected.data, ".expect")
            if expected.tolerance != buffer.tolerance:
                table["expect_tolerance"] = _tolerance(expected.tolerance) or {"ulp": 0}
        return table

    def _contents(self, buffer: Buffer) -> Table:
        match buffer.contents:
            case Bytes(data) if buffer.pointers:
                key = "data" if buffer.shape else "value"
                return {key: spell_values(data.data, buffer.dtype, buffer.shape, buffer.pointers)}
            case Bytes(data):
                return {"file": self._array(buffer, data)}
            case Fill(element):
                return {"fill": spell_values(element, buffer.dtype, ())}
            case Arange():
                return {"arange": True}
            case Random(seed, distribution, parameters):
                keys = ("mean", "std") if distribution == "normal" else ("low", "high")
                bounds = dict(zip(keys, parameters, strict=True))
                return {"random": {"seed": seed, "distribution": distribution, **bounds}}
        return {}

    def _array(self, buffer: Buffer, data: Blob, role: str = "") -> str:
        path = f"{self._data_folder}/{file_name(buffer.name)}{role}.npy"
        # `a` and `A` are one file on some systems, and `a.b` and `a_b` on all.
        if path.lower() in map(str.lower, self.arrays):
            path = path.removesuffix("npy") + f"{len(self.arrays)}.npy"
        array = view(data.data, buffer.dtype, buffer.shape)
        # [returns] has no dtype to say what the bytes of a type that NumPy lacks are.
        self.arrays[path] = npy.saved(widened(array) if buffer.returned else array)
        return path


def _linked(unit: Unit, kernel: Kernel) -> str | Table:
    if unit.is_built or (options := _options(unit, kernel)) == _options(kernel.units[0], kernel):
        return unit.main
    return {"source": unit.main, "options": options}


def _options(unit: Unit, kernel: Kernel) -> list[str]:
    """Their paths count from the kernel's base, where the case file is put."""
    options = []
    for option in unit.options:
        beside = _stored_pre_include(unit, kernel, option)
        options.append(PRE_INCLUDE + beside if beside else option)
    for name, folders in unit.folders.items():
        option = "-isystem" if name == "CPLUS_INCLUDE_PATH" else name  # as compilers take it
        options += [f"{option}={folder}" if option in SEARCH_OPTIONS else f"-I{folder}" for folder in folders]
    return options


def _stored_pre_include(unit: Unit, kernel: Kernel, option: str) -> str | None:
    """The path, from the kernel's base, of the file of its own that an option includes."""
    beside = posixpath.join(posixpath.dirname(unit.main), option.removeprefix(PRE_INCLUDE))
    return beside if option.startswith(PRE_INCLUDE) and posixpath.normpath(beside) in kernel.files else None


def _pairs(table: Table) -> Iterator[str]:
    return (f"{toml_key(key)} = {toml_value(value)}" for key, value in table.items())


def _given(**keys: Any) -> Table:
    return {key: value for key, value in keys.items() if value}


def _call(launch: Launch) -> Table:
    return {"call": launch.entry} | _given(
        arrays=launch.arrays, arguments=not launch.by_name and launch.arguments
    )


def _launch(launch: Launch, is_shader: bool) -> Table:
    table = _given(
        entry=launch.entry,
        grid=_extents(launch.grid),
        block=launch.block and _extents(launch.block),
        shared_bytes=launch.shared_bytes,
        cluster=launch.cluster and _extents(launch.cluster),
        cooperative=launch.cooperative,
    )
    return table | ({"arguments": launch.arguments} if launch.block and not is_shader else {})


def _extents(extents: Dim3) -> tuple[int, ...]:
    return extents if extents[2] > 1 else extents[:2] if extents[1] > 1 else extents[:1]


def _value(value: Value) -> Table:
    if value.is_stream:
        return {"stream": True}
    if value.tensor_map:
        return {"tensor_map": spell_tensor_map(value.tensor_map, *value.pointers)}
    with at(value.name):
        spelled = spell_values(value.data, value.dtype, value.shape, value.pointers)
        if value.is_pointer:
            return spelled if value.pointers else {"null": True}
        return {"dtype": spell_layout(value.dtype), **_given(shape=value.shape), "value": spelled}


def _tolerance(tolerance: Tolerance) -> Table:
    return _given(**msgspec.structs.asdict(tolerance))


def _texture(texture: Texture, is_shader: bool) -> Table:
    return _given(
        size=texture.extent[: {"1d": 1, "3d": 3}.get(texture.kind, 2)],
        cube=texture.kind == "cube",
        layers=texture.layers,
        mips=texture.mips > 1 and texture.mips,
        normalized=texture.normalized,
        sampler=texture.sampler,
        surface=texture.writable and not is_shader,
        linear_memory=texture.linear_memory,
    )


def _sampler(sampler: Sampler) -> Table:
    names = ("mip_filter", "address", "normalized_coordinates")
    return {"filter": sampler.min_filter, **{name: getattr(sampler, name) for name in names}}
