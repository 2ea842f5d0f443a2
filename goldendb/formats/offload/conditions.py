"""`REQUIRES`, `UNSUPPORTED` and `XFAIL`, and the names that are true on a device."""

import platform
import re
from collections.abc import Iterator, Set

from lark import Lark, LarkError, Token, Tree

from goldendb.model.device import DeviceInfo
from goldendb.model.errors import CaseError
from goldendb.model.targets import BACKENDS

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
_BY_FEATURE = {
    "half": ("Half",),
    "double": ("Double",),
    "int16": ("Int16",),
    "int64": ("Int64",),
    "atomic-int64": ("Int64GroupSharedAtomics", "Int64TypedResourceAtomics", "VulkanInt64BufferAtomics"),
    "VK_KHR_compute_shader_derivatives": ("DerivativesInCompute",),
}
_BY_VULKAN_VENDOR = {"10de": "NV", "1002": "AMD", "8086": "Intel", "5143": "QC", "10005": "Lavapipe"}


def true_names(device: DeviceInfo) -> frozenset[str]:
    # A test that needs a reference picture is compared with its golden instead.
    names = {"true", "Slang", "goldenimage", platform.system(), BACKENDS[device.backend].title}
    names.update(f"SM_6_{minor}" for minor in range(10))
    names.update(name for feature in device.features for name in _BY_FEATURE.get(feature, ()))
    names.update(feature for feature in device.features if feature.startswith("VK_"))
    if device.backend == "vulkan" and (vendor := _BY_VULKAN_VENDOR.get(device.architecture.split("-")[0])):
        names.add(vendor)
    return frozenset(names)


def holds(expression: str, names: Set[str], where: str) -> bool:
    try:
        return _evaluate(_GRAMMAR.parse(expression), names)
    except (LarkError, RecursionError):
        raise CaseError(
            f"{where}: cannot read the condition `{expression}`. Join names with !, &&, || and parentheses"
        ) from None


def why_skipped(text: str, names: Set[str], file: str) -> str | None:
    unmet = [f"REQUIRES: {e}" for e, true in _judged("REQUIRES", text, names, file) if not true]
    barred = [f"UNSUPPORTED: {e}" for e, true in _judged("UNSUPPORTED", text, names, file) if true]
    return next(iter(unmet + barred), None)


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
