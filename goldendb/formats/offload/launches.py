"""What a pipeline does: its stages, the dispatch or draw, and the constants that they get."""

from typing import Literal

from goldendb.formats.offload import scalars
from goldendb.formats.offload.document import Node
from goldendb.formats.offload.resources import Resources
from goldendb.model.blob import Blob
from goldendb.model.case import Dim3, Launch
from goldendb.model.dtypes import size_of
from goldendb.model.errors import Unsupported
from goldendb.model.expectations import FORMAT_DTYPES
from goldendb.model.pipeline import Draw, VertexAttribute
from goldendb.model.texels import TexelFormat

_FOREIGN_STAGES = {
    **dict.fromkeys(("Hull", "Domain"), "tessellation"),
    "Geometry": "geometry",
    **dict.fromkeys(("Amplification", "Mesh"), "mesh"),
    **dict.fromkeys(
        ("RayGeneration", "Miss", "ClosestHit", "AnyHit", "Intersection", "Callable"), "ray-tracing"
    ),
}
_STAGES = ("Compute", "Vertex", "Pixel", *_FOREIGN_STAGES)
_TOPOLOGIES: dict[str, Literal["triangle", "line", "point"]] = {
    "TriangleList": "triangle",
    "LineList": "line",
    "PointList": "point",
}
_CONSTANT_TYPES = {"Bool": "bool", "Float32": "float", "Float64": "double"} | {
    name: name.lower() for name in ("Int16", "UInt16", "Int32", "UInt32")
}
_MAX_PUSH_BYTES = 4096


def read_stages(pipeline: Node) -> list[str]:
    if "Shaders" not in pipeline and "DispatchSize" in pipeline:
        return ["Compute"]
    shaders = [
        shader.only("Stage Entry SpecializationConstants DispatchSize") for shader in pipeline["Shaders"]
    ]
    stages = [shader["Stage"].choice(_STAGES) for shader in shaders]
    for shader, stage in zip(shaders, stages, strict=True):
        shader["Entry"].text()
        if stage in _FOREIGN_STAGES:
            raise Unsupported(
                f"goldendb does not support {_FOREIGN_STAGES[stage]} stages, and this pipeline has {stage}"
            )
    if sorted(stages) not in (["Compute"], ["Pixel", "Vertex"]):
        raise pipeline["Shaders"].error("Shaders must hold one Compute stage, or one Vertex and one Pixel")
    return stages


def read_launch(pipeline: Node, entries: tuple[str, ...], resources: Resources) -> Launch:
    """`entries` is a compute shader, or a vertex and a pixel shader."""
    parameters = pipeline.get("DispatchParameters").only("DispatchGroupCount VertexCount")
    if len(entries) == 2:
        draw = _draw(pipeline["Bindings"], parameters, entries[1], resources)
        return Launch(entries[0], (1, 1, 1), draw=draw)
    given = [parameters["DispatchGroupCount"]] if "DispatchGroupCount" in parameters else []
    given += [node["DispatchSize"] for node in (*pipeline.get("Shaders"), pipeline) if "DispatchSize" in node]
    return Launch(entries[0], _groups(given[0]) if given else (1, 1, 1))


def read_push_constants(pipeline: Node) -> Blob | None:
    data = bytearray()
    for block in pipeline.get("PushConstants"):
        block.only("Stage Values")["Stage"].choice(_STAGES)
        for value in block["Values"]:
            offset = value.only("Format Offset Data")["Offset"].count()
            chunk = value["Data"].elements(value["Format"].choice(FORMAT_DTYPES))
            if offset + len(chunk) > _MAX_PUSH_BYTES:
                raise value.error(f"push constants are limited to {_MAX_PUSH_BYTES} bytes")
            data = data.ljust(offset, b"\0")
            data[offset : offset + len(chunk)] = chunk
    return Blob(bytes(data)) if data else None


def read_specialization(pipeline: Node) -> tuple[tuple[int, bytes], ...]:
    values: dict[int, bytes] = {}
    for shader in pipeline.get("Shaders"):
        seen = set()
        for node in shader.get("SpecializationConstants"):
            number = node.only("ConstantID Type Value")["ConstantID"].count()
            value = _constant(node)
            if number in seen or values.setdefault(number, value) != value:
                raise node.error(
                    f"Test configuration contains multiple entries for specialization constant ID {number}."
                )
            seen.add(number)
    return tuple(values.items())


def _constant(node: Node) -> bytes:
    format, text = node["Type"].choice(_CONSTANT_TYPES), node["Value"].text()
    try:
        if format != "Bool" or text in ("0", "1"):
            return scalars.encode(text, format)
    except ValueError:
        pass
    raise node.error(f"Invalid {_CONSTANT_TYPES[format]} value for specialization constant '{text}'")


def _groups(node: Node) -> Dim3:
    counts = [item.count(least=1) for item in node]
    if len(counts) != 3:
        raise node.error(f"{node.key} needs three numbers, not {len(counts)}")
    return counts[0], counts[1], counts[2]


def _draw(node: Node, parameters: Node, pixel_entry: str, resources: Resources) -> Draw:
    node.only("VertexBuffer VertexAttributes RenderTarget Topology PatchControlPoints")
    topology = _TOPOLOGIES[node.get("Topology", "TriangleList").choice(_TOPOLOGIES)]
    target = resources.use(resources.named(node["RenderTarget"]), "RWTexture2D")[0].name
    if "VertexBuffer" not in node:
        return Draw(pixel_entry, target, parameters["VertexCount"].count(), topology=topology)
    attributes, stride = [], 0
    for item in node["VertexAttributes"]:
        dtype = FORMAT_DTYPES[item.only("Format Channels Offset Name")["Format"].choice(FORMAT_DTYPES)]
        channels = int(item["Channels"].choice(("1", "2", "3", "4")))
        attributes.append(
            VertexAttribute(item["Name"].text(), TexelFormat(dtype, channels).name, item["Offset"].count())
        )
        stride += size_of(dtype) * channels
    if not stride:
        raise node.error("a VertexBuffer needs VertexAttributes")
    vertices = resources.named(node["VertexBuffer"])
    count = parameters.get("VertexCount", str(vertices.size // stride)).count()
    if count * stride > vertices.size:
        raise parameters.error(f"'{vertices.name}' holds {vertices.size // stride} vertices, not {count}")
    buffer = resources.use(vertices, "VertexBuffer")[0].name
    return Draw(pixel_entry, target, count, buffer, stride, tuple(attributes), topology)
