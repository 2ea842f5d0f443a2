"""Reads a case's launches."""

import math
import re
from collections.abc import Collection
from typing import cast

import msgspec

from goldendb.formats.native.params import Params
from goldendb.formats.native.tables import CaseTable, Extents, LaunchTable, at, read_table, unknown
from goldendb.model.case import Dim3, Launch
from goldendb.model.errors import CaseError
from goldendb.model.kernel import Kernel, bare_name

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)
_MAX_THREADS = 1024
_MAX_SHARED_BYTES = 1 << 20


def read_launches(case: CaseTable, params: Params, names: Collection[str], is_shader: bool) -> list[Launch]:
    """The launch keys at the top level are the defaults of each `[[launches]]`."""
    if not case.launches:
        return [_launch(case, params, names, is_shader)]
    launches = []
    for index, raw in enumerate(case.launches):
        with at(f"launches[{index}]"):
            table = read_table(raw, LaunchTable)
            defaults = {key: getattr(case, key) for key in table.__struct_fields__ if key not in raw}
            launches.append(_launch(msgspec.structs.replace(table, **defaults), params, names, is_shader))
    return launches


def _launch(table: LaunchTable, params: Params, names: Collection[str], is_shader: bool) -> Launch:
    if table.entry is None or table.grid is None or (table.block is None and not is_shader):
        missing = next(key for key in ("entry", "grid", "block") if getattr(table, key) is None)
        raise CaseError(f"add the key `{missing}`")
    with at("entry"):
        entry = params.text(table.entry).strip()
        if not entry or not entry.isprintable() or set(entry) & set(";{}#"):
            raise CaseError(f"{entry!r} is not the name of a kernel")
    with at("grid"):
        grid = _dimensions(table.grid, params, _MAX_GRID)
    with at("block"):
        block = None if table.block is None else _dimensions(table.block, params, _MAX_BLOCK)
        if block and math.prod(block) > _MAX_THREADS:
            raise CaseError(f"it has {math.prod(block)} threads; CUDA's limit is {_MAX_THREADS}")
    with at("cluster"):
        cluster = None if table.cluster is None else _dimensions(table.cluster, params, _MAX_GRID)
        if cluster and any(blocks % size for blocks, size in zip(grid, cluster, strict=True)):
            raise CaseError(f"it must divide the grid, which is {list(grid)}")
    with at("shared_bytes"):
        shared_bytes = params.integer(table.shared_bytes or 0, 0)
        if shared_bytes > _MAX_SHARED_BYTES:
            raise CaseError(f"no GPU has {shared_bytes:,} bytes of shared memory per block")
    with at("arguments"):
        if is_shader and table.arguments is not None:
            raise CaseError("a shader binds by parameter path. Remove this key")
        arguments = () if is_shader else tuple(names if table.arguments is None else table.arguments)
        for name in arguments:
            if name not in names:
                raise unknown("argument", name, names)
    return Launch(entry, grid, block, arguments, shared_bytes, cluster, bool(table.cooperative))


def _dimensions(raw: Extents, params: Params, limits: Dim3) -> Dim3:
    extents = params.extents(raw, least=0)
    if 0 in extents:
        raise CaseError("must be at least 1, but is 0. For an empty input, write max(1, ...)")
    if not 1 <= len(extents) <= 3:
        raise CaseError(f"expected one to three numbers, got {len(extents)}")
    for axis, extent, limit in zip("xyz", extents, limits, strict=False):
        if extent > limit:
            raise CaseError(f"{axis} is {extent:,}; CUDA's limit is {limit:,}")
    return cast(Dim3, (*extents, 1, 1)[:3])


def check_entries(kernel: Kernel, complaint: str = "") -> None:
    """Catches a misspelt entry, which a compiler says less well. Without its `complaint`, only in a lone file."""
    texts = [kernel.files[kernel.main].text, *kernel.options]
    if complaint:
        texts += [blob.text for name, blob in kernel.files.items() if name != kernel.main]
    elif any("include" in text for text in texts):
        return
    first_error = next((line for line in complaint.splitlines() if "error" in line), "")
    for entry in kernel.entries:
        name = bare_name(entry)
        is_missed = (
            name in re.findall(r"""['"](\w+)['"]""", first_error) if complaint else "##" not in "".join(texts)
        )
        if is_missed and not any(name in text for text in texts):
            if kernel.is_function:
                raise CaseError(f"call: {kernel.main} has no function {entry!r}")
            from goldendb.compilers.syntax import kernels

            with at("entry"):
                raise unknown("kernel", entry, [found.name for text in texts for found in kernels(text)])
