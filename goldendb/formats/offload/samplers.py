"""The pipeline's `Samplers`."""

from typing import Literal

from goldendb.formats.offload.document import Node
from goldendb.model.shader import Sampler

_FILTERS: dict[str, Literal["linear", "nearest"]] = {"Linear": "linear", "Nearest": "nearest"}
_ADDRESSES: dict[str, Literal["repeat", "clamp", "mirror", "border", "mirror_once"]] = {
    "Clamp": "clamp",
    "Repeat": "repeat",
    "Mirror": "mirror",
    "Border": "border",
    "MirrorOnce": "mirror_once",
}
_COMPARISONS = {
    "Never": None,
    "Less": "less",
    "Equal": "equal",
    "LessEqual": "less_equal",
    "Greater": "greater",
    "NotEqual": "not_equal",
    "GreaterEqual": "greater_equal",
    "Always": "always",
}


def read_sampler(node: Node, compares: bool) -> Sampler:
    """In older files it is the resource that says that a sampler `compares`."""
    node.only("Name Kind MinFilter MagFilter Address MinLOD MaxLOD MipLODBias ComparisonOp")
    kind = node.get("Kind", "Sampler").choice(("Sampler", "SamplerComparison"))
    comparison = _COMPARISONS[node.get("ComparisonOp", "Never").choice(_COMPARISONS)]
    if (compares or kind == "SamplerComparison") != bool(comparison):
        raise node.error(
            "a SamplerComparison needs a ComparisonOp other than Never, and no other kind has one"
        )
    return Sampler(
        name=node["Name"].text(),
        min_filter=_FILTERS[node.get("MinFilter", "Linear").choice(_FILTERS)],
        mag_filter=_FILTERS[node.get("MagFilter", "Linear").choice(_FILTERS)],
        mip_filter="nearest",
        address=_ADDRESSES[node.get("Address", "Clamp").choice(_ADDRESSES)],
        compare=comparison,
        min_lod=node.get("MinLOD", "0").number(),
        max_lod=node["MaxLOD"].number() if "MaxLOD" in node else None,
        lod_bias=node.get("MipLODBias", "0").number(),
    )
