"""Drafts a case file from a kernel's signature, guessing sizes from the parameters' names."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from goldendb.formats.includes import gather_kernel
from goldendb.formats.native.declarations import (
    Declaration,
    DeclaredParameter,
    declarations,
    without_comments,
)
from goldendb.formats.native.dtypes import C_NAMES, VECTOR
from goldendb.formats.native.tables import unknown
from goldendb.formats.sources import Sources, SourceTree
from goldendb.model.errors import CaseError

_SIZE_NAME = re.compile(
    r"[mnkwh]|n[xyz]|.*(size|count|len|length|num|rows|cols|width|height|dim|stride|elements).*|n_.*|ld.",
    re.I,
)
_CONSTANT = re.compile(r"__constant__\s+([\w: ]+?)\s+(\w+)\s*((?:\[\s*\w+\s*\])*)\s*;")
_MAX_NESTING = 8


class Drafter:
    def __init__(self, source: Path, root: Path) -> None:
        kernel = gather_kernel(source, Sources(SourceTree(root)), "cuda", ())
        self._source = source
        self._main = kernel.files[kernel.main].text
        self._texts = [blob.text for blob in kernel.files.values()]
        self._code = "\n".join(map(without_comments, self._texts))

    def kernels(self, entry: str | None) -> list[Declaration]:
        found = list(declarations(self._main)) or [d for text in self._texts for d in declarations(text)]
        if not found:
            raise CaseError(f"{self._source} declares no __global__ function. `init` reads CUDA C++")
        if entry is None:
            return list({kernel.name: kernel for kernel in found}.values())
        entry = entry.partition("<")[0]
        if chosen := [kernel for kernel in found if entry in (kernel.name, kernel.name.rpartition("::")[2])]:
            return chosen[:1]
        raise unknown("kernel", entry, [kernel.name for kernel in found])

    def draft(self, kernel: Declaration, source: str) -> str:
        body = self._body(kernel)
        names = [parameter.name or f"arg{index}" for index, parameter in enumerate(kernel.parameters)]
        template = {p.name or f"T{i}": _template_value(p) for i, p in enumerate(kernel.template)}
        types = {p.name: f"${{{p.name}}}" for p in kernel.template if p.type == "class" and p.name}
        dtypes = [self._dtype(parameter.type, types) for parameter in kernel.parameters]
        sizes = [
            name
            for name, parameter, dtype in zip(names, kernel.parameters, dtypes, strict=True)
            if not parameter.stars
            and "int" in str(dtype)
            and isinstance(dtype, str)
            and _SIZE_NAME.fullmatch(name)
        ]
        is_2d = re.search(r"(block|thread)Idx\.y", body) is not None
        # With all sizes alike, a square buffer is large enough for any pair of them.
        is_square = is_2d or len(sizes) > 1
        size = sizes[0] if sizes else "n"
        params = {**dict.fromkeys(sizes or ["n"], 40 if is_square else 1000 if sizes else 1024), **template}
        shape = f'["{size}", "{size}"]' if is_square else f'["{size}"]'
        block = [16, 16] if is_2d else [256]
        arguments = "<" + ", ".join(f"${{{name}}}" for name in template) + ">" if template else ""
        lines = [
            f"source = {_toml(source)}",
            f"entry = {_toml(kernel.name + arguments)}",
            f"grid = {_toml([f'cdiv({size}, {threads})' for threads in block])}",
            f"block = {block}",
            *(["shared_bytes = 8192"] if re.search(r"extern\s+__shared__", body) else []),
            "",
            "[params]  # a list, such as [1000, 4096], makes a case of each value",
            *(f"{name} = {_toml(value)}" for name, value in params.items()),
            "",
            "[args]",
        ]
        for seed, (name, parameter, dtype) in enumerate(
            zip(names, kernel.parameters, dtypes, strict=True), 1
        ):
            if parameter.stars:
                settings = f"shape = {shape}, {_contents(name, parameter, dtype, body, seed)}"
            else:
                settings = f"value = {_toml(name) if name in sizes else _sample(dtype)}"
            note = (
                f"  # what is a {parameter.type}{'*' * parameter.stars}?"
                if not dtype or parameter.stars > 1
                else ""
            )
            lines.append(f"{name} = {{ dtype = {_toml(dtype or 'uint8')}, {settings} }}{note}")
        symbols = list(self._symbols(body))
        return "\n".join([*lines, *(["", "[symbols]"] if symbols else []), *symbols]) + "\n"

    def _symbols(self, body: str) -> Iterator[str]:
        """The `__constant__` variables that the kernel names, and that have no initializer."""
        for seed, (type_name, name, extents) in enumerate(_CONSTANT.findall(self._code), 101):
            if re.search(rf"\b{name}\b", body):
                dtype, shape = self._dtype(type_name, {}), re.findall(r"\[\s*(\w+)\s*\]", extents)
                if dtype and all(map(str.isdecimal, shape)):
                    settings = f"shape = [{', '.join(shape)}], {_random(dtype, seed)}"
                    yield f"{name} = {{ dtype = {_toml(dtype)}, {settings} }}"
                else:
                    yield f"# {name} = {{ ... }}  # a {type_name}{extents}, which is zero unless it is set here"

    def _body(self, kernel: Declaration) -> str:
        start = re.search(
            rf"__global__[^;{{}}]*\b{re.escape(kernel.name.rpartition('::')[2])}\s*\([^;{{]*\{{", self._code
        )
        depth = 1
        for brace in re.finditer(r"[{}]", self._code[start.end() :]) if start else ():
            depth += 1 if brace[0] == "{" else -1
            if depth == 0 and start:
                return self._code[start.end() : start.end() + brace.start()]
        return self._code

    def _dtype(self, name: str, types: dict[str, str], depth: int = 0) -> str | list[list[object]] | None:
        name = name.removeprefix("cuda::").removeprefix("std::")
        if name in types or name in C_NAMES or name == "bool" or VECTOR.fullmatch(name.lstrip("_")):
            return types.get(name) or C_NAMES.get(name) or name.lstrip("_")
        if name.endswith(" int") and name.removesuffix(" int") in C_NAMES:
            return C_NAMES[name.removesuffix(" int")]
        short = re.escape(name.rpartition("::")[2])
        if depth > _MAX_NESTING:
            return None
        if alias := re.search(
            rf"typedef\s+([\w: ]+?)\s+{short}\s*;|using\s+{short}\s*=\s*([\w: ]+?)\s*;", self._code
        ):
            return self._dtype(alias[1] or alias[2], types, depth + 1)
        if re.search(rf"enum\s+(class\s+)?{short}\s*\{{", self._code):
            return "int32"
        struct = re.search(
            rf"struct\s+{short}\s*\{{([^{{}}]*)\}}|struct\s*\{{([^{{}}]*)\}}\s*{short}\s*;", self._code
        )
        return self._fields(struct[1] or struct[2] or "", types, depth + 1) if struct else None

    def _fields(self, body: str, types: dict[str, str], depth: int) -> list[list[object]] | None:
        fields: list[list[object]] = []
        for member in filter(str.strip, body.replace("const ", "").split(";")):
            match = re.fullmatch(
                r"\s*([\w: ]+?)\b\s*((?:\*?\s*\w+\s*(?:\[\d+\])?\s*,\s*)*\*?\s*\b\w+\s*(?:\[\d+\])?)\s*",
                member,
            )
            if not match:
                return None
            for star, name, count in re.findall(r"(\*?)\s*(\w+)\s*(?:\[(\d+)\])?", match[2]):
                if not (dtype := "pointer" if star else self._dtype(match[1], types, depth)):
                    return None
                fields.append([name, dtype, *([int(count)] if count else [])])
        return fields or None


def _template_value(parameter: DeclaredParameter) -> object:
    default = parameter.default
    if default and default.isdecimal():
        return int(default)
    return default or {"class": "float", "bool": False}.get(parameter.type, 16)


def _contents(name: str, parameter: DeclaredParameter, dtype: object, body: str, seed: int) -> str:
    uses = re.findall(rf"\b{re.escape(name)}\b", body)
    stores = re.findall(rf"\b{re.escape(name)}\s*\[[^;=]*\]\s*=[^=]", body)
    if not parameter.const and stores and len(stores) == len(uses):
        return 'access = "out"'
    return _random(dtype, seed) + ("" if parameter.const else ', access = "inout"')


def _random(dtype: object, seed: int) -> str:
    """Integers are small, since they may be indices."""
    is_integer = re.search("int|char|short|long|pointer", str(dtype or "int"))
    low, high = (0, 2) if "bool" in str(dtype) else (0, 16) if is_integer else (-1, 1)
    return f"random = {{ seed = {seed}, low = {low}, high = {high} }}"


def _sample(dtype: object) -> str:
    if isinstance(dtype, list):
        values = (f"[{', '.join([_sample(f[1])] * f[2])}]" if len(f) > 2 else _sample(f[1]) for f in dtype)
        return (
            "{ "
            + ", ".join(f"{field[0]} = {value}" for field, value in zip(dtype, values, strict=True))
            + " }"
        )
    if vector := VECTOR.fullmatch(str(dtype)):
        return str([1] * int(vector[2]))
    return {"bool": "true", "pointer": "{ null = true }"}.get(
        str(dtype), "2.0" if "float" in str(dtype) else "2"
    )


def _toml(value: object) -> str:
    """TOML spells strings, numbers, booleans and lists as JSON does."""
    return json.dumps(value, ensure_ascii=False)
