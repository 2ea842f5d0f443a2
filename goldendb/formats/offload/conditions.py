"""`REQUIRES`, `UNSUPPORTED` and `XFAIL`, and the names that are true for a device and a compiler."""

import platform
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cache
from pathlib import Path

from lark import Lark, LarkError, Token, Tree

from goldendb.model.build import ToolchainSpec
from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError
from goldendb.model.targets import BACKENDS

SLANG = "Slang"

_COMPILERS = {"clang": "Clang", "dxc": "DXC"}
_GRAMMAR = Lark(
    r"""
    ?any: all ("||" all)*
    ?all: term ("&&" term)*
    ?term: NAME | "!" term -> negation | "(" any ")"
    NAME: /[-+=._A-Za-z0-9]+/
    %ignore /[ \t]+/
    """,
    start="any",
    parser="lalr",
)
_INT64_ATOMICS = {
    "shaderSharedInt64Atomics": "Int64GroupSharedAtomics",
    "shaderBufferInt64Atomics": "VulkanInt64BufferAtomics",
    "shaderImageInt64Atomics": "Int64TypedResourceAtomics",
}
_BY_FEATURE = {
    "half": ("Half",),
    "double": ("Double",),
    "int16": ("Int16",),
    "int64": ("Int64",),
    **{feature: (name,) for feature, name in _INT64_ATOMICS.items()},
    "VK_KHR_compute_shader_derivatives": ("DerivativesInCompute",),
    "VK_EXT_mesh_shader": ("MeshShader",),
    "VK_KHR_acceleration_structure": ("acceleration-structure",),
    "VK_KHR_ray_tracing_pipeline": ("raytracing-pipeline",),
}
_BY_VULKAN_VENDOR = {"10de": "NV", "1002": "AMD", "8086": "Intel", "5143": "QC", "10005": "Lavapipe"}
# What a name is about, if not the device. Upstream knows the sizes of waves only on DirectX.
_SUBJECTS = {
    "compiler": re.compile(r"(Slang|Clang|DXC)(-\w+)?"),
    "backend": re.compile(r"DirectX|Metal|Vulkan|CUDA|CPU|WaveSize_\d+"),
    "system": re.compile(r"Linux|Darwin|Windows|host-\w+|AVX512"),
}


def compiler_name(toolchain: ToolchainSpec | None) -> str:
    """A toolchain that does not compile HLSL skips the cases in any event."""
    return _COMPILERS.get(toolchain.kind, SLANG) if toolchain else SLANG


def true_names(device: DeviceInfo, compiler: str) -> frozenset[str]:
    api = BACKENDS[device.backend].title
    # A test that needs a reference picture is compared with its golden instead.
    names = {"true", "goldenimage", compiler, api, f"{compiler}-{api}", *_host_names()}
    names.update(f"SM_6_{minor}" for minor in range(10))
    names.update(name for feature in device.features for name in _BY_FEATURE.get(feature, ()))
    names.update(feature for feature in device.features if feature.startswith("VK_"))
    if device.backend != "vulkan" and "atomic-int64" in device.features:  # only Vulkan tells them apart
        names.update(_INT64_ATOMICS.values())
    if device.backend == "vulkan" and (vendor := _BY_VULKAN_VENDOR.get(device.architecture.split("-")[0])):
        names.add(vendor)
    return frozenset(names)


@cache
def _host_names() -> list[str]:
    names = [platform.system(), *["host-arm64"] * (platform.machine().lower() in ("arm64", "aarch64"))]
    with suppress(OSError):
        names += ["AVX512"] * (b"avx512f" in Path("/proc/cpuinfo").read_bytes().split())
    return names


def holds(expression: str, names: Set[str], where: str) -> bool:
    try:
        return _evaluate(_GRAMMAR.parse(expression), names)
    except (LarkError, RecursionError):
        raise CaseError(
            f"{where}: cannot read the condition `{expression}`. Join names with !, &&, || and parentheses"
        ) from None


def why_skipped(text: str, names: Set[str], file: str) -> str | None:
    unmet = [("REQUIRES", e) for e, true in _judged("REQUIRES", text, names, file) if not true]
    barred = [("UNSUPPORTED", e) for e, true in _judged("UNSUPPORTED", text, names, file) if true]
    return next(
        (f"{key}: {e}, which rules out this {_ruled_out(e, names)}" for key, e in unmet + barred), None
    )


def _ruled_out(expression: str, names: Set[str]) -> str:
    """What the names that decide the expression are about."""
    tree = _GRAMMAR.parse(expression)
    used = [tree] if isinstance(tree, Token) else list(tree.scan_values(lambda _: True))
    deciding = [name for name in used if _evaluate(tree, names ^ {name}) != _evaluate(tree, names)]
    subjects = (
        next((subject for subject, pattern in _SUBJECTS.items() if pattern.fullmatch(name)), "device")
        for name in deciding or used
    )
    return " and ".join(dict.fromkeys(subjects))


def why_expected_to_fail(text: str, names: Set[str], file: str) -> str | None:
    return next((f"XFAIL: {e}" for e, true in _judged("XFAIL", text, names, file) if true), None)


def directive_lines(keyword: str, text: str) -> Iterator[tuple[int, str]]:
    """Line numbers and contents. A trailing backslash continues onto the next such directive."""
    first, pending = 0, ""
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.search(r"(RUN|REQUIRES|UNSUPPORTED|XFAIL):(.*)", line):
            if found[1] != keyword:
                continue
            first, pending = first or number, pending + found[2].strip()
            if pending.endswith("\\"):
                pending = pending[:-1] + " "
                continue
            yield first, pending
            first, pending = 0, ""
    if first:
        yield first, pending + "\\"


def _judged(keyword: str, text: str, names: Set[str], file: str) -> Iterator[tuple[str, bool]]:
    for number, line in directive_lines(keyword, text):
        for expression in filter(None, map(str.strip, line.split(","))):
            always = keyword == "XFAIL" and expression == "*"
            yield expression, always or holds(expression, names, f"{file}:{number}")


def _evaluate(node: Tree[Token] | Token, names: Set[str]) -> bool:
    if isinstance(node, Token):
        return node in names
    values = [_evaluate(child, names) for child in node.children]
    return {"any": any(values), "all": all(values), "negation": not values[0]}[node.data]
