"""Reads `NAME.case.toml`."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec

from goldendb import formats
from goldendb.formats.context import ReadContext, read_text
from goldendb.formats.native.arguments import ArgumentReader, BufferArgument
from goldendb.formats.native.dtypes import source_dtype
from goldendb.formats.native.functions import language_for, read_call, unbuilt_kernel
from goldendb.formats.native.kernel import KernelReader, existing
from goldendb.formats.native.launches import (
    check_entries,
    read_launches,
)
from goldendb.formats.native.limits import read_limits
from goldendb.formats.native.params import Param, Params, variants_of
from goldendb.formats.native.tables import ArgumentTable, CaseTable, Number, Table, at, read_table, unknown
from goldendb.formats.native.tensor_maps import read_tensor_map
from goldendb.formats.native.textures import with_textures
from goldendb.formats.sources import Sources
from goldendb.model.case import MAX_TIMEOUT_SECONDS, Buffer, Case, Launch, Unrunnable, Value
from goldendb.model.dtypes import DType
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.expectations import Expectation, Reference
from goldendb.model.kernel import Kernel, names_shader
from goldendb.model.targets import BACKENDS, LANGUAGES
from goldendb.model.targets import Target as Target

FORMAT = 1

# Older case files may have params of these names.
_LATER_KEYS = {
    "binary",
    "call",
    "arrays",
    "returns",
    "explore",
    "allow_races",
    "language",
    "link",
    "flags_from",
}


def read_cases(path: Path, context: ReadContext) -> Iterator[Case | Unrunnable]:
    name = context.relative(path)
    table = _parse(read_text(context.sources.file_for(path)))
    backend = context.device.backend
    for params in list(variants_of(table.params, table.variants)):
        try:
            case = _read_case(table, params, path, context)
            if table.explore:
                read_limits(table, params)
        except (CaseError, Unsupported) as error:
            yield Unrunnable(
                name, params.variant, "error" if isinstance(error, CaseError) else "skip", str(error)
            )
            continue
        if table.backends is not None and backend not in table.backends and not context.ignore_conditions:
            yield Unrunnable(
                name, params.variant, "skip", f"the case is only for {', '.join(table.backends)}"
            )
        else:
            yield case


def case_from(text: str, path: Path, context: ReadContext) -> Case:
    """The first case of a file that is not written yet, without overrides. Raises `CaseError`."""
    table = _parse(text)
    return _read_case(table, next(variants_of(table.params, table.variants)), path, context)


class Template:
    """One case of a file, which can be read again with other values of its params. It has no `expect`."""

    def __init__(self, path: Path, context: ReadContext, variant: str) -> None:
        table = _parse(read_text(context.sources.file_for(path)))
        variants = variants_of(table.params, table.variants)
        if not (params := next((params for params in variants if params.variant == variant), None)):
            raise CaseError(f"{path.name} has changed, and no longer has the case [{variant}]")
        self.params, self.limits = params.values, read_limits(table, params)
        self._path, self._context = path, context
        self._table = msgspec.structs.replace(
            table, **{key: _without_expect(getattr(table, key)) for key in ("args", "symbols", "returns")}
        )

    def case(self, changes: Mapping[str, Param]) -> Case:
        """Raises `CaseError` where the file's expressions do not allow these values."""
        params = Params({**self.params, **changes}, [])
        params.used |= params.values.keys()
        return _read_case(self._table, params, self._path, self._context)


def _without_expect(arguments: Table) -> Table:
    """A list that alone gives its buffer a shape stays."""
    return {
        name: {
            key: value
            for key, value in raw.items()
            if key != "expect" or ("dtype" in raw and "shape" not in raw)
        }
        for name, raw in arguments.items()
    }


def _parse(text: str) -> CaseTable:
    try:
        raw = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise CaseError(f"not valid TOML: {error}") from None
    if isinstance(raw.get("format"), int) and raw["format"] != FORMAT:
        raise CaseError(f"format: this goldendb reads format {FORMAT}, not {raw['format']}. Upgrade goldendb")
    table = read_table(raw, CaseTable)
    if (table.source is None) == (table.binary is None):
        raise CaseError(
            "add the key `source`"
            if table.source is None
            else "`source` and `binary` cannot both be set. Remove one"
        )
    with at("backends"):
        if table.backends == []:
            raise CaseError("list at least one backend, or remove the key")
        for backend in table.backends or ():
            if backend not in BACKENDS:
                raise unknown("backend", backend, BACKENDS)
    return table


def _read_case(table: CaseTable, params: Params, path: Path, context: ReadContext) -> Case:
    with at("binary" if table.binary else "source"):
        source = existing(path.parent, params.text(table.binary or table.source or ""))
    language = language_for(table, source)
    is_shader = names_shader(language, source.name)

    def of_source(name: str) -> tuple[DType, int]:
        bare = read_kernel(table, params, (), source, language, path.parent, context.sources)
        return source_dtype(name, formats.as_built(bare, path, params.variant, context), context.sources)

    reader = ArgumentReader(
        params, path.parent, context.sources.file_for, of_source if language == "cuda" else None
    )
    arguments = {name: _table(raw, f"args.{name}") for name, raw in table.args.items()}
    buffers, values = _read_arguments(table, arguments, reader, is_shader)
    passed = [name for name, argument in arguments.items() if argument.sampler is None]
    launches = launches_of(table, params, passed, language, is_shader)
    kernel = read_kernel(table, params, launches, source, language, path.parent, context.sources)
    kernel = msgspec.structs.replace(kernel, symbols=tuple(table.symbols)) if table.symbols else kernel
    if language == "cuda" and any(
        isinstance(t.get("dtype"), list | dict) for t in (*table.args.values(), *table.symbols.values())
    ):
        kernel = msgspec.structs.replace(kernel, has_structs=True)
    returns = []
    for name, raw in table.returns.items():
        returned = _table(raw, f"returns.{name}")
        with at(f"returns.{name}"):
            returns.append(reader.returned(name, returned))

    case = Case(
        context.relative(path),
        params.variant,
        kernel,
        tuple(launches),
        tuple(argument.buffer for argument in buffers),
        tuple(values),
        expectations=_expectations(table, buffers, params, path.parent),
        timeout=_positive(table.timeout, "timeout", params, MAX_TIMEOUT_SECONDS),
        xfail=table.xfail,
        bytes_moved=int(_positive(table.bytes, "bytes", params) or 0) or None,
        flops=int(_positive(table.flops, "flops", params) or 0) or None,
        slowdown_percent=_positive(table.slowdown_percent, "slowdown_percent", params),
        fixed_params=params.fixed,
        returns=tuple(returns),
        allowed_races=allowed_races(table),
        tuning=params.tuning(table.same_across),
    )
    check_addresses(case)
    # In TOML, a key that is written below [params] belongs to it.
    if stray := sorted(params.values.keys() & set(table.__struct_fields__) - params.used - _LATER_KEYS):
        raise CaseError(
            f"params.{stray[0]}: nothing uses this param. If it is meant as "
            "a top-level key, move it above [params]"
        )
    if not (kernel.is_function or any(buffer.is_output for buffer in case.buffers)):
        raise CaseError('args: nothing would be compared. Give a buffer access = "out" or "inout"')
    case = with_textures(case, arguments, params)
    if not is_shader:
        return case
    from goldendb.formats.native import shader

    return shader.complete(case, arguments)


def launches_of(
    table: CaseTable, params: Params, names: Collection[str], language: str, is_shader: bool
) -> list[Launch]:
    """`names` are those of the arguments."""
    if table.call is None:
        return read_launches(table, params, names, is_shader)
    return [read_call(table, params, names, language)]


def read_kernel(
    table: CaseTable,
    params: Params,
    launches: Sequence[Launch],
    source: Path,
    language: str,
    folder: Path,
    sources: Sources,
    text: str | None = None,
) -> Kernel:
    """`text` stands in for a `source` that does not exist."""
    entries = [launch.entry for launch in launches]
    if language not in LANGUAGES:
        return unbuilt_kernel(source, sources, language, entries)
    kernel = KernelReader(table, params, folder, sources).read(source, language, entries, text)
    kernel = msgspec.structs.replace(kernel, is_function=table.call is not None)
    if not kernel.is_shader:
        check_entries(kernel)
    return kernel


def _table(raw: object, key: str) -> ArgumentTable:
    with at(key):
        if not isinstance(raw, dict):
            raise CaseError('write it as a table, such as { dtype = "int32", value = 1 }')
        return read_table(raw, ArgumentTable)


def _read_arguments(
    table: CaseTable, arguments: dict[str, ArgumentTable], reader: ArgumentReader, is_shader: bool
) -> tuple[list[BufferArgument], list[Value]]:
    buffers, values = [], []
    for name, argument in arguments.items():
        with at(f"args.{name}"):
            if table.call is not None and (made := argument.given("texture", "sampler", "tensor_map")):
                raise CaseError(
                    f"a function cannot be passed a {made[0]}. Pass the buffer, "
                    "and create it inside the function"
                )
            if argument.tensor_map is not None:
                if is_shader or argument.given() != ["tensor_map"]:
                    raise CaseError(
                        "a tensor map must be a separate argument of a CUDA kernel. Name its buffer in `of`"
                    )
                continue
            if argument.stream and table.call is None:
                raise CaseError("only a host function takes a stream")
            if argument.given("value", "address", "null", "stream"):
                values.append(reader.value(name, argument))
            elif argument.given() != ["sampler"]:
                buffers.append(reader.buffer(name, argument))
    plain = {a.buffer.name: a.buffer for a in buffers if arguments[a.buffer.name].texture is None}
    for name, argument in arguments.items():
        if argument.tensor_map is not None:
            with at(f"args.{name}.tensor_map"):
                values.append(read_tensor_map(name, argument.tensor_map, plain, reader.params))
    for name, raw in table.symbols.items():
        symbol = _table(raw, f"symbols.{name}")
        with at(f"symbols.{name}"):
            if is_shader or name in arguments:
                raise CaseError(
                    "a shader's globals go in [args]"
                    if is_shader
                    else "[args] already has this name. Rename one of them"
                )
            if not re.fullmatch(r"[\w:<>, ]+", name):
                raise CaseError("this is not the name of a variable")
            if misplaced := symbol.given("texture", "sampler", "tensor_map"):
                raise CaseError(f"a variable cannot have the key {misplaced[0]!r}. Put it in [args]")
            if symbol.given("address", "null"):
                pointer = {key: getattr(symbol, key) for key in symbol.given("address", "offset", "null")}
                symbol = ArgumentTable(dtype="pointer", value=pointer)
            buffers.append(reader.buffer(name, symbol, symbol=True))
    return buffers, values


def _expectations(
    table: CaseTable, buffers: list[BufferArgument], params: Params, folder: Path
) -> tuple[Expectation, ...]:
    expectations: list[Expectation] = [argument.expected for argument in buffers if argument.expected]
    if table.reference is not None:
        with at("reference"):
            label = params.text(table.reference)
            file, _, function = label.rpartition(":")
            if not file or not function.isidentifier():
                raise CaseError(f'expected "FILE.py:FUNCTION", got {label!r}')
            tolerances = {argument.buffer.name: argument.expect_tolerance for argument in buffers}
            file = str(existing(folder, file).absolute())
            expectations.append(Reference(file, function, label, params.values, tolerances))
    return tuple(expectations)


def allowed_races(table: CaseTable) -> dict[str, str]:
    if bare := [name for name, reason in table.allow_races.items() if not reason.strip()]:
        raise CaseError(f"allow_races.{bare[0]}: say why this race is harmless")
    return table.allow_races


def check_addresses(case: Case) -> None:
    sizes = {buffer.name: buffer.device_size for buffer in case.buffers}
    holders: list[Buffer | Value] = [*case.buffers, *case.values]
    for holder in holders:
        for pointer in holder.pointers:
            with at(f"args.{holder.name}"):
                if pointer.target not in sizes:
                    raise unknown("buffer", pointer.target, sizes)
                if pointer.offset > (size := sizes[pointer.target]):
                    raise CaseError(
                        f"the offset {pointer.offset} is past the {size} bytes of {pointer.target}"
                    )


def _positive(raw: Number | None, key: str, params: Params, most: float = 2.0**62) -> float | None:
    if raw is None:
        return None
    with at(key):
        if not 0 < (value := params.number(raw)) <= most:
            raise CaseError(f"must be above 0 and at most {most:g}")
        return float(value)
