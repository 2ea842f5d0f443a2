"""The pipeline's `Results`."""

from goldendb.formats.offload.document import Node
from goldendb.formats.offload.resources import Resources
from goldendb.model.expectations import ResultRule

_COMMON = "Result Rule Actual Expected"


def read_result(node: Node, resources: Resources) -> ResultRule:
    rule = node["Rule"].choice(("BufferExact", "BufferFloatULP", "BufferFloatEpsilon", "BufferFuzzy"))
    label = node["Result"].text()
    actual, expected = resources.named(node["Actual"]), resources.named(node["Expected"])
    if rule == "BufferExact":
        node.only(_COMMON)
        return ResultRule(label, "BufferExact", actual.name, expected.name)
    if actual.format != expected.format or not actual.dtype.startswith("float"):
        raise node.error(
            f"{rule} needs one Float format on both sides, not {actual.format} and {expected.format}"
        )
    any_denormal = node.get("DenormMode", "Any").choice(("Any", "FTZ", "Preserve")) == "Any"
    if rule == "BufferFloatEpsilon":
        epsilon = node.only(f"{_COMMON} Epsilon DenormMode")["Epsilon"].number()
        return ResultRule(
            label,
            "BufferFloatEpsilon",
            actual.name,
            expected.name,
            epsilon=epsilon,
            any_denormal=any_denormal,
        )
    node.only(f"{_COMMON} ULPT DenormMode ZeroTolerance")
    return ResultRule(
        label,
        "BufferFloatULP",
        actual.name,
        expected.name,
        ulp=node["ULPT"].count(),
        zero_tolerance=node.get("ZeroTolerance", "0").number(),
        any_denormal=any_denormal,
    )
