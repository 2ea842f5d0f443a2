"""What is enabled, and what a module may then ask for. These need the loader, but no device."""

import struct
import subprocess
from importlib.resources import files
from xml.etree import ElementTree

import pytest

from goldendb.compilers.spirv import read_module
from goldendb.model.errors import CaseError, Unsupported

try:
    from goldendb.backends.vulkan.extensions import CORE, EXTENSIONS
    from goldendb.backends.vulkan.features import slang_names
    from goldendb.backends.vulkan.requirements import (
        CAPABILITIES,
        SPIRV_EXTENSIONS,
        check_requirements,
        promoted,
    )
except (ImportError, OSError) as error:
    pytest.skip(f"no Vulkan loader: {error}", allow_module_level=True)

VERSIONS = {f"VK_VERSION_1_{minor}" for minor in range(4)}
SHADER, LINKAGE, FLOAT64, INT64_ATOMICS, FLOAT8, TENSORS = 1, 5, 10, 12, 4212, 4174


@pytest.fixture(scope="module")
def registry():
    return ElementTree.fromstring((files(pytest.importorskip("vulkan_object")) / "vk.xml").read_bytes())


def spirv(capabilities, *extensions):
    binary = struct.pack("<5I", 0x07230203, 0x10600, 0, 1, 0)
    binary += b"".join(struct.pack("<2I", 2 << 16 | 17, number) for number in capabilities)
    for name in extensions:
        words = len(name) // 4 + 1
        binary += struct.pack(f"<I{4 * words}s", (1 + words) << 16 | 10, name.encode())
    return binary


def test_feature_structures_are_the_registrys(registry):
    structs = {one.get("name"): one for one in registry.iterfind("types/type[@category='struct']")}
    numbers = {
        enum.get("name"): 10**9
        + 1000 * (int(enum.get("extnumber") or owner.get("number")) - 1)
        + int(enum.get("offset"))
        for owner in (*registry.iter("extension"), *registry.findall("feature"))
        for enum in owner.iterfind("require/enum[@offset]")
    }
    for name, ours in EXTENSIONS.items():
        types = registry.iterfind(f"extensions/extension[@name='{name}']/require/type")
        own = [structs[one.get("name")] for one in types if one.get("name") in structs]
        theirs = [
            (
                numbers[found.find("member").get("values")],
                tuple(m.text for m in found.findall("member/name")[2:]),
            )
            for found in (structs.get(one.get("alias"), one) for one in own)
            if "VkPhysicalDeviceFeatures2" in found.get("structextends", "")
        ]
        assert theirs == ([(ours.type, ours.members)] if ours else []), name


def test_a_module_needs_what_the_registry_says(registry, spirv_tools):
    text = subprocess.check_output([spirv_tools / "spirv-dis", "--no-header", "-"], input=spirv(CAPABILITIES))
    names = text.decode().split()[1::2]
    members = {member for one in (*CORE, *filter(None, EXTENSIONS.values())) for member in one.members}
    enabled = members | EXTENSIONS.keys()
    for name, ours in (*zip(names, CAPABILITIES.values(), strict=True), *SPIRV_EXTENSIONS.items()):
        ways = [way.attrib for way in registry.iterfind(f"*/*[@name='{name}']/enable")]
        is_core = any(way.get("version") in VERSIONS for way in ways)
        choices = {way.get("feature") or way.get("extension") for way in ways} & enabled
        choices |= {
            way["member"] if way["value"] == "VK_TRUE" else way["value"] for way in ways if "value" in way
        }
        assert is_core or choices, name
        assert set(ours.split()) == (set() if is_core else choices), name


@pytest.mark.parametrize(
    ("binary", "kind", "message"),
    [
        (spirv([SHADER, FLOAT64]), Unsupported, "needs shaderFloat64, which this Vulkan device lacks"),
        (
            spirv([FLOAT8], "SPV_EXT_float8"),
            Unsupported,
            "needs shaderFloat8, which this Vulkan device lacks",
        ),
        (
            spirv([], "SPV_KHR_bfloat16"),
            Unsupported,
            "VK_KHR_shader_bfloat16, which this Vulkan device lacks",
        ),
        (spirv([TENSORS], "SPV_ARM_tensors"), Unsupported, "needs SPV_ARM_tensors, which goldendb does not"),
        (spirv([TENSORS]), Unsupported, "capability 4174, which goldendb does not support"),
        (spirv([LINKAGE, FLOAT64]), CaseError, "Linkage, which Vulkan does not allow"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_who_lacks_the_feature(binary, kind, message):
    enabled = {"VK_EXT_shader_float8", "shaderSharedInt64Atomics"}
    check_requirements(enabled, read_module(spirv([SHADER, INT64_ATOMICS], "SPV_KHR_16bit_storage")))
    with pytest.raises(kind, match=message):
        check_requirements(enabled, read_module(binary))


def test_nvidias_extension_for_derivatives_is_renamed_only_where_the_driver_lacks_it():
    old, new = (spirv([SHADER], f"SPV_{vendor}_compute_shader_derivatives") for vendor in ("NV", "KHR"))
    assert promoted({"VK_KHR_compute_shader_derivatives"}, old) == new
    assert promoted({"VK_NV_compute_shader_derivatives"}, old) == old


def test_slangs_names_follow_features_and_not_extensions():
    names = slang_names(
        {"VK_EXT_shader_float8", "VK_SUBGROUP_FEATURE_BASIC_BIT", "shaderInt64", "shaderFloat16"}
    )
    assert {"half", "int64", "wave-ops", "sm_6_0"} <= set(names)
    assert not {"fp8", "double", "sm_6_1", "sm_6_2"} & set(names)
