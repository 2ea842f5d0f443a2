"""The device extensions that goldendb enables where a driver has them. The facts are the Vulkan registry's."""

from dataclasses import dataclass

import vulkan as vk


@dataclass(frozen=True)
class FeatureStruct:
    """A Vulkan structure that holds only its type, a link and booleans."""

    type: int
    members: tuple[str, ...]


def _known(name: str) -> FeatureStruct:
    members = [member for member, _ in vk.ffi.typeof(f"VkPhysicalDevice{name}").fields[2:]]
    return FeatureStruct(getattr(vk, f"VkPhysicalDevice{name}")().sType, tuple(members))


def _newer(type: int, members: str) -> FeatureStruct:
    """One that came after the headers of the bindings, 1.3.275."""
    return FeatureStruct(type, tuple(members.split()))


CORE = (
    FeatureStruct(
        vk.VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
        tuple(member for member, _ in vk.ffi.typeof("VkPhysicalDeviceFeatures").fields),
    ),
    *(_known(f"Vulkan1{minor}Features") for minor in (1, 2, 3)),
)

# Each is listed with all that it depends on beyond Vulkan 1.3.
EXTENSIONS: dict[str, FeatureStruct | None] = {
    "VK_AMD_gcn_shader": None,
    "VK_AMD_shader_trinary_minmax": None,
    "VK_EXT_conservative_rasterization": None,
    "VK_EXT_custom_border_color": _known("CustomBorderColorFeaturesEXT"),
    "VK_EXT_fragment_shader_interlock": _known("FragmentShaderInterlockFeaturesEXT"),
    "VK_EXT_mesh_shader": _known("MeshShaderFeaturesEXT"),
    "VK_EXT_post_depth_coverage": None,
    "VK_EXT_robustness2": _known("Robustness2FeaturesEXT"),
    "VK_EXT_shader_64bit_indexing": _newer(1000627000, "shader64BitIndexing"),
    "VK_EXT_shader_atomic_float": _known("ShaderAtomicFloatFeaturesEXT"),
    "VK_EXT_shader_atomic_float2": _known("ShaderAtomicFloat2FeaturesEXT"),
    "VK_EXT_shader_float8": _newer(1000567000, "shaderFloat8 shaderFloat8CooperativeMatrix"),
    "VK_EXT_shader_image_atomic_int64": _known("ShaderImageAtomicInt64FeaturesEXT"),
    "VK_EXT_shader_long_vector": _newer(1000635000, "longVector"),
    "VK_EXT_shader_replicated_composites": _newer(1000564000, "shaderReplicatedComposites"),
    "VK_EXT_shader_stencil_export": None,
    "VK_EXT_shader_subgroup_ballot": None,
    "VK_EXT_shader_subgroup_partitioned": _newer(1000662000, "shaderSubgroupPartitioned"),
    "VK_EXT_shader_subgroup_vote": None,
    "VK_EXT_shader_viewport_index_layer": None,
    "VK_GOOGLE_decorate_string": None,
    "VK_GOOGLE_hlsl_functionality1": None,
    "VK_GOOGLE_user_type": None,
    "VK_KHR_acceleration_structure": _known("AccelerationStructureFeaturesKHR"),
    "VK_KHR_compute_shader_derivatives": _known("ComputeShaderDerivativesFeaturesNV"),
    "VK_KHR_cooperative_matrix": _known("CooperativeMatrixFeaturesKHR"),
    "VK_KHR_deferred_host_operations": None,
    # The bindings give this structure a wrong type.
    "VK_KHR_fragment_shader_barycentric": FeatureStruct(1000203000, ("fragmentShaderBarycentric",)),
    "VK_KHR_fragment_shading_rate": _known("FragmentShadingRateFeaturesKHR"),
    "VK_KHR_maintenance5": _known("Maintenance5FeaturesKHR"),
    "VK_KHR_ray_query": _known("RayQueryFeaturesKHR"),
    "VK_KHR_ray_tracing_pipeline": _known("RayTracingPipelineFeaturesKHR"),
    "VK_KHR_robustness2": _known("Robustness2FeaturesEXT"),
    "VK_KHR_shader_bfloat16": _newer(
        1000141000, "shaderBFloat16Type shaderBFloat16DotProduct shaderBFloat16CooperativeMatrix"
    ),
    "VK_KHR_shader_clock": _known("ShaderClockFeaturesKHR"),
    "VK_KHR_shader_expect_assume": _newer(1000544000, "shaderExpectAssume"),
    "VK_KHR_shader_float_controls2": _newer(1000528000, "shaderFloatControls2"),
    "VK_KHR_shader_fma": _newer(1000579000, "shaderFmaFloat16 shaderFmaFloat32 shaderFmaFloat64"),
    "VK_KHR_shader_maximal_reconvergence": _newer(1000434000, "shaderMaximalReconvergence"),
    "VK_KHR_shader_quad_control": _newer(1000235000, "shaderQuadControl"),
    "VK_KHR_shader_relaxed_extended_instruction": _newer(1000558000, "shaderRelaxedExtendedInstruction"),
    "VK_KHR_shader_subgroup_rotate": _newer(1000416000, "shaderSubgroupRotate shaderSubgroupRotateClustered"),
    "VK_KHR_shader_subgroup_uniform_control_flow": _known("ShaderSubgroupUniformControlFlowFeaturesKHR"),
    "VK_KHR_shader_untyped_pointers": _newer(1000387000, "shaderUntypedPointers"),
    "VK_KHR_workgroup_memory_explicit_layout": _known("WorkgroupMemoryExplicitLayoutFeaturesKHR"),
    "VK_NV_compute_shader_derivatives": _known("ComputeShaderDerivativesFeaturesNV"),
    "VK_NV_cooperative_matrix2": _newer(
        1000593000,
        """cooperativeMatrixWorkgroupScope cooperativeMatrixFlexibleDimensions cooperativeMatrixReductions
        cooperativeMatrixConversions cooperativeMatrixPerElementOperations cooperativeMatrixTensorAddressing
        cooperativeMatrixBlockLoads""",
    ),
    "VK_NV_cooperative_vector": _newer(1000491000, "cooperativeVector cooperativeVectorTraining"),
    "VK_NV_raw_access_chains": _newer(1000555000, "shaderRawAccessChains"),
    "VK_NV_shader_atomic_float16_vector": _newer(1000563000, "shaderFloat16VectorAtomics"),
    "VK_NV_shader_image_footprint": _known("ShaderImageFootprintFeaturesNV"),
    "VK_NV_shader_sm_builtins": _known("ShaderSMBuiltinsFeaturesNV"),
    "VK_NV_shader_subgroup_partitioned": None,
}
