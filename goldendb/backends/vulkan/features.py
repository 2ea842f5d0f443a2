"""What a device is created with, and the names that tests' conditions give to that."""

import ctypes
from collections.abc import Iterator, Set
from itertools import pairwise
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan.drivers import Adapter, properties
from goldendb.backends.vulkan.extensions import CORE, EXTENSIONS, FeatureStruct

_SUBGROUP_OPERATIONS = """BASIC_BIT VOTE_BIT ARITHMETIC_BIT BALLOT_BIT SHUFFLE_BIT SHUFFLE_RELATIVE_BIT
CLUSTERED_BIT QUAD_BIT PARTITIONED_BIT_NV"""
_ON_EVERY_DEVICE = ("parameter-block", "rasterization", "combined-texture-sampler", "timestamp-query")
_SLANG_NAMES = {
    "half": "shaderFloat16",
    "double": "shaderFloat64",
    "int16": "shaderInt16",
    "int64": "shaderInt64",
    "fp8": "shaderFloat8",
    "bfloat16": "shaderBFloat16Type",
    "atomic-float": "shaderBufferFloat32Atomics",
    "atomic-int64": "shaderBufferInt64Atomics",
    "wave-ops": "VK_SUBGROUP_FEATURE_BASIC_BIT",
    "bindless": "runtimeDescriptorArray",
    "realtime-clock": "shaderDeviceClock",
    "shader-resource-min-lod": "shaderResourceMinLod",
    "cooperative-vector": "cooperativeVector",
    "cooperative-matrix": "cooperativeMatrix",
    "cooperative-matrix-2": "cooperativeMatrixWorkgroupScope",
    "cooperative-matrix-block-loads": "cooperativeMatrixBlockLoads",
    "cooperative-matrix-conversions": "cooperativeMatrixConversions",
    "cooperative-matrix-per-element-operations": "cooperativeMatrixPerElementOperations",
    "cooperative-matrix-reductions": "cooperativeMatrixReductions",
    "cooperative-matrix-tensor-addressing": "cooperativeMatrixTensorAddressing",
    "barycentrics": "fragmentShaderBarycentric",
    "conservative-rasterization": "VK_EXT_conservative_rasterization",
    "custom-border-color": "customBorderColors",
    "fragment-shading-rate": "primitiveFragmentShadingRate",
    "multi-view": "multiview",
    "mesh-shader": "meshShader",
    "acceleration-structure": "accelerationStructure",
    "ray-query": "rayQuery",
    "ray-tracing": "rayTracingPipeline",
}
# What each of the shader models from 6.0 on adds, as Slang's runner reckons them for Vulkan.
_SHADER_MODELS = (
    {"wave-ops", "int64"},
    {"multi-view", "barycentrics"},
    {"half"},
    {"ray-tracing"},
    {"fragment-shading-rate"},
    {"mesh-shader", "ray-query"},
    {"atomic-int64", "atomic-float"},
)


class Features:
    """All that an adapter has of Vulkan 1.3 and of `EXTENSIONS`. The driver's answer is the request too."""

    def __init__(self, adapter: Adapter) -> None:
        self.extensions = sorted(adapter.extensions & EXTENSIONS.keys())
        structs = [*CORE, *filter(None, map(EXTENSIONS.get, self.extensions))]
        self._links = {struct: _allocate(struct) for struct in structs}
        for link, following in pairwise(self._links.values()):
            link.pNext = ctypes.addressof(following)
        self.chain = vk.ffi.cast("VkPhysicalDeviceFeatures2*", ctypes.addressof(self._links[CORE[0]]))
        vk.lib.vkGetPhysicalDeviceFeatures2(adapter.handle, self.chain)
        members = [m for struct, link in self._links.items() for m in struct.members if getattr(link, m)]
        self.names = frozenset([*self.extensions, *members, *_abilities(adapter)])


def slang_names(enabled: Set[str]) -> list[str]:
    """As `-render-feature` spells them."""
    names = [*_ON_EVERY_DEVICE, *(name for name, feature in _SLANG_NAMES.items() if feature in enabled)]
    for minor, added in enumerate(_SHADER_MODELS):
        if not added.issubset(names):
            break
        names.append(f"sm_6_{minor}")
    return names


def _allocate(struct: FeatureStruct) -> Any:
    class Link(ctypes.Structure):
        _fields_ = (
            ("sType", ctypes.c_uint32),
            ("pNext", ctypes.c_void_p),
            *((member, ctypes.c_uint32) for member in struct.members),
        )

    return Link(struct.type)


def _abilities(adapter: Adapter) -> Iterator[str]:
    """The properties that a shader may depend on. They need no enabling."""
    operations = properties(adapter.handle, vk.VkPhysicalDeviceSubgroupProperties()).supportedOperations
    bits = (f"VK_SUBGROUP_FEATURE_{name}" for name in _SUBGROUP_OPERATIONS.split())
    yield from (bit for bit in bits if operations & getattr(vk, bit))
    controls = properties(adapter.handle, vk.VkPhysicalDeviceFloatControlsProperties())
    yield from (name for name in dir(controls) if name.startswith("shader") and getattr(controls, name))
