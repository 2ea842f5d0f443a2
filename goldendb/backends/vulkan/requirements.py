"""Refuses SPIR-V that needs what the device lacks, which a driver may crash on or silently get wrong."""

from goldendb.backends.vulkan.context import Context
from goldendb.compilers.spirv import Module
from goldendb.model.errors import Unsupported

# From the Vulkan registry, vk.xml. Any other SPV_X is offered by the device extension VK_X.
_IN_VULKAN_1_3 = """SPV_KHR_variable_pointers SPV_KHR_shader_draw_parameters SPV_KHR_8bit_storage
SPV_KHR_16bit_storage SPV_KHR_float_controls SPV_KHR_storage_buffer_storage_class SPV_EXT_descriptor_indexing
SPV_EXT_shader_viewport_index_layer SPV_KHR_vulkan_memory_model SPV_KHR_physical_storage_buffer
SPV_EXT_demote_to_helper_invocation SPV_KHR_non_semantic_info SPV_KHR_terminate_invocation SPV_KHR_multiview
SPV_KHR_integer_dot_product SPV_KHR_device_group SPV_GOOGLE_user_type SPV_GOOGLE_hlsl_functionality1
SPV_GOOGLE_decorate_string"""
_RENAMED = {
    "SPV_NV_compute_shader_derivatives": "VK_KHR_compute_shader_derivatives",  # the same capabilities
    "SPV_KHR_shader_ballot": "VK_EXT_shader_subgroup_ballot",
    "SPV_KHR_subgroup_vote": "VK_EXT_shader_subgroup_vote",
    "SPV_KHR_ray_tracing": "VK_KHR_ray_tracing_pipeline",
    "SPV_EXT_shader_image_int64": "VK_EXT_shader_image_atomic_int64",
    "SPV_EXT_shader_atomic_float_add": "VK_EXT_shader_atomic_float",
    "SPV_EXT_shader_atomic_float_min_max": "VK_EXT_shader_atomic_float2",
    "SPV_EXT_shader_atomic_float16_add": "VK_EXT_shader_atomic_float2",
}
_FEATURES = {9: "half", 10: "double", 11: "int64", 12: "atomic_int64", 22: "int16"}  # by SPIR-V capability


def check_requirements(context: Context, module: Module) -> None:
    features = {feature.name for feature in context.slang.features}
    lacking = [
        name for code, name in _FEATURES.items() if code in module.capabilities and name not in features
    ]
    for extension in sorted(module.extensions.difference(_IN_VULKAN_1_3.split())):
        _, vendor, name = extension.split("_", 2)
        offers = {_RENAMED.get(extension), f"VK_{vendor}_{name}", f"VK_{vendor}_shader_{name}"}
        lacking += [] if offers & context.extensions else [extension]
    if lacking:
        raise Unsupported(f"the shader needs {', '.join(lacking)}, which this Vulkan device lacks")
