"""What a native case needs when its kernel is a shader."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from goldendb.formats.native.shader_declarations import declared_parameters
from goldendb.model.case import Buffer, Case, Value
from goldendb.model.dtypes import is_packed
from goldendb.model.errors import CaseError
from goldendb.model.shader import Assignment, Declared, Named, PathBindings

_PATH = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[\d{1,9}\])*")
_COUNTER = ".counter"


def complete(case: Case, arguments: Iterable[str]) -> Case:
    """Adds the bindings, given the names of `[args]`."""
    _check_launches(case)
    arrays: list[Buffer | Value] = [*case.buffers, *case.values]
    if packed := next((array for array in arrays if is_packed(array.dtype)), None):
        raise CaseError(
            f"args.{packed.name}: a shader cannot take {packed.dtype}. Pass the packed data as uint32"
        )
    language, declared = case.kernel.language, tuple[Declared, ...]()
    if language in ("hlsl", "glsl"):
        declared = declared_parameters((blob.text for blob in case.kernel.files.values()), language == "glsl")
    return replace(case, bindings=PathBindings(_assignments(case, list(arguments)), True, declared))


def _check_launches(case: Case) -> None:
    for launch in case.launches:
        if launch.shared_bytes or launch.cluster or launch.cooperative:
            raise CaseError(
                "shared_bytes, cluster and cooperative are for CUDA kernels. A shader "
                "declares its shared memory with groupshared"
            )


def _assignments(case: Case, names: list[str]) -> tuple[Assignment, ...]:
    """What another argument refers to need not be a parameter itself."""
    pointers = [*(p for b in case.buffers for p in b.pointers), *(p for v in case.values for p in v.pointers)]
    referred = {pointer.target for pointer in pointers} | {
        b.texture.sampler for b in case.buffers if b.texture
    }
    buffers = {buffer.name for buffer in case.buffers}
    counters = {name: name + _COUNTER for name in buffers if name + _COUNTER in buffers}
    return tuple(
        Assignment(_path(name), Named(name, counter=counters.get(name)), optional=name in referred)
        for name in names
        if name not in counters.values()
    )


def _path(name: str) -> tuple[str | int, ...]:
    if not _PATH.fullmatch(name):
        raise CaseError(f'args: {name!r} is not the path of a parameter, such as "scene.lights[2]"')
    return tuple(int(step) if step.isdigit() else step for step in re.findall(r"\w+", name))
