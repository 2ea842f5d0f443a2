"""Refuses SPIR-V that needs what is not enabled, which a driver may crash on or silently get wrong."""

from collections.abc import Set

from goldendb.compilers.spirv import Module
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.text import FEW, listed


def _in_widths(feature: str) -> str:
    return " ".join(f"{feature}Float{bits}" for bits in (32, 16, 64))


# For each SPIR-V capability and extension, the features of which any one allows it, as in the Vulkan registry.
CAPABILITIES = {
    **dict.fromkeys(
        (0, 1, 40, 43, 44, 46, 47, 49, 50, 51, 55, 56, 4437, 5301), ""
    ),  # all of Vulkan 1.3 has these
    2: "geometryShader",
    3: "tessellationShader",
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics shaderSharedInt64Atomics shaderImageInt64Atomics",
    22: "shaderInt16",
    25: "shaderImageGatherExtended",
    27: "shaderStorageImageMultisample",
    28: "shaderUniformBufferArrayDynamicIndexing",
    29: "shaderSampledImageArrayDynamicIndexing",
    30: "shaderStorageBufferArrayDynamicIndexing",
    31: "shaderStorageImageArrayDynamicIndexing",
    32: "shaderClipDistance",
    33: "shaderCullDistance",
    34: "imageCubeArray",
    35: "sampleRateShading",
    39: "shaderInt8",
    41: "shaderResourceResidency",
    42: "shaderResourceMinLod",
    45: "imageCubeArray",
    48: "shaderStorageImageMultisample",
    52: "sampleRateShading",
    57: "multiViewport",
    61: "VK_SUBGROUP_FEATURE_BASIC_BIT",
    62: "VK_SUBGROUP_FEATURE_VOTE_BIT",
    63: "VK_SUBGROUP_FEATURE_ARITHMETIC_BIT",
    64: "VK_SUBGROUP_FEATURE_BALLOT_BIT",
    65: "VK_SUBGROUP_FEATURE_SHUFFLE_BIT",
    66: "VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT",
    67: "VK_SUBGROUP_FEATURE_CLUSTERED_BIT",
    68: "VK_SUBGROUP_FEATURE_QUAD_BIT",
    69: "shaderOutputLayer",
    70: "shaderOutputViewportIndex",
    4212: "shaderFloat8",
    4213: "shaderFloat8CooperativeMatrix",
    4422: "pipelineFragmentShadingRate primitiveFragmentShadingRate attachmentFragmentShadingRate",
    4423: "VK_EXT_shader_subgroup_ballot",
    4427: "shaderDrawParameters",
    4428: "workgroupMemoryExplicitLayout",
    4429: "workgroupMemoryExplicitLayout8BitAccess",
    4430: "workgroupMemoryExplicitLayout16BitAccess",
    4431: "VK_EXT_shader_subgroup_vote",
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4436: "storageInputOutput16",
    4439: "multiview",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4447: "VK_EXT_post_depth_coverage",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    4464: _in_widths("shaderDenormPreserve"),
    4465: _in_widths("shaderDenormFlushToZero"),
    4466: _in_widths("shaderSignedZeroInfNanPreserve"),
    4467: _in_widths("shaderRoundingModeRTE"),
    4468: _in_widths("shaderRoundingModeRTZ"),
    4472: "rayQuery",
    4473: "shaderUntypedPointers",
    4478: "rayQuery rayTraversalPrimitiveCulling",
    4479: "rayTracingPipeline",
    5013: "VK_EXT_shader_stencil_export",
    5016: "shaderImageInt64Atomics",
    5055: "VK_KHR_shader_clock",
    5087: "shaderQuadControl",
    5116: "shaderBFloat16Type",
    5117: "shaderBFloat16DotProduct",
    5118: "shaderBFloat16CooperativeMatrix",
    5254: "VK_EXT_shader_viewport_index_layer",
    5265: "VK_EXT_conservative_rasterization",
    5282: "imageFootprint",
    5283: "VK_EXT_mesh_shader",
    5284: "fragmentShaderBarycentric",
    5288: "computeDerivativeGroupQuads",
    5297: "VK_SUBGROUP_FEATURE_PARTITIONED_BIT_NV shaderSubgroupPartitioned",
    5302: "runtimeDescriptorArray",
    5304: "shaderUniformTexelBufferArrayDynamicIndexing",
    5305: "shaderStorageTexelBufferArrayDynamicIndexing",
    5306: "shaderUniformBufferArrayNonUniformIndexing",
    5307: "shaderSampledImageArrayNonUniformIndexing",
    5308: "shaderStorageBufferArrayNonUniformIndexing",
    5309: "shaderStorageImageArrayNonUniformIndexing",
    5311: "shaderUniformTexelBufferArrayNonUniformIndexing",
    5312: "shaderStorageTexelBufferArrayNonUniformIndexing",
    5345: "vulkanMemoryModel",
    5346: "vulkanMemoryModelDeviceScope",
    5347: "bufferDeviceAddress",
    5350: "computeDerivativeGroupLinear",
    5363: "fragmentShaderSampleInterlock",
    5372: "fragmentShaderShadingRateInterlock",
    5373: "shaderSMBuiltins",
    5378: "fragmentShaderPixelInterlock",
    5379: "shaderDemoteToHelperInvocation",
    5394: "cooperativeVector",
    5404: "shaderFloat16VectorAtomics",
    5414: "shaderRawAccessChains",
    5425: "longVector",
    5426: "shader64BitIndexing",
    5430: "cooperativeMatrixReductions",
    5431: "cooperativeMatrixConversions",
    5432: "cooperativeMatrixPerElementOperations",
    5433: "cooperativeMatrixTensorAddressing",
    5434: "cooperativeMatrixBlockLoads",
    5435: "cooperativeVectorTraining",
    5439: "cooperativeMatrixTensorAddressing",
    5612: "shaderBufferFloat32AtomicMinMax shaderSharedFloat32AtomicMinMax shaderImageFloat32AtomicMinMax",
    5613: "shaderBufferFloat64AtomicMinMax shaderSharedFloat64AtomicMinMax",
    5616: "shaderBufferFloat16AtomicMinMax shaderSharedFloat16AtomicMinMax",
    5629: "shaderExpectAssume",
    **dict.fromkeys((6016, 6017, 6018, 6019), "shaderIntegerDotProduct"),
    6022: "cooperativeMatrix",
    6024: "shaderReplicatedComposites",
    6026: "shaderSubgroupRotate",
    6029: "shaderFloatControls2",
    6030: _in_widths("shaderFma"),
    6033: "shaderBufferFloat32AtomicAdd shaderSharedFloat32AtomicAdd shaderImageFloat32AtomicAdd",
    6034: "shaderBufferFloat64AtomicAdd shaderSharedFloat64AtomicAdd",
    6095: "shaderBufferFloat16AtomicAdd shaderSharedFloat16AtomicAdd",
}
_IN_VULKAN_1_3 = """KHR_variable_pointers KHR_shader_draw_parameters KHR_8bit_storage KHR_16bit_storage
KHR_float_controls KHR_storage_buffer_storage_class EXT_descriptor_indexing EXT_shader_viewport_index_layer
KHR_vulkan_memory_model KHR_physical_storage_buffer EXT_demote_to_helper_invocation KHR_non_semantic_info
KHR_terminate_invocation KHR_multiview KHR_integer_dot_product KHR_device_group"""
_NAMED_ALIKE = """AMD_gcn_shader AMD_shader_trinary_minmax EXT_fragment_shader_interlock EXT_mesh_shader
EXT_shader_64bit_indexing EXT_shader_stencil_export EXT_shader_subgroup_partitioned GOOGLE_decorate_string
GOOGLE_hlsl_functionality1 GOOGLE_user_type KHR_compute_shader_derivatives KHR_cooperative_matrix
KHR_fragment_shader_barycentric KHR_fragment_shading_rate KHR_ray_query KHR_shader_clock
KHR_workgroup_memory_explicit_layout NV_compute_shader_derivatives NV_cooperative_matrix2 NV_cooperative_vector
NV_raw_access_chains NV_shader_image_footprint NV_shader_sm_builtins"""
_NAMED_WITH_SHADER = """EXT_float8 EXT_long_vector EXT_replicated_composites KHR_bfloat16 KHR_expect_assume
KHR_float_controls2 KHR_fma KHR_maximal_reconvergence KHR_quad_control KHR_relaxed_extended_instruction
KHR_subgroup_rotate KHR_subgroup_uniform_control_flow KHR_untyped_pointers"""
SPIRV_EXTENSIONS = {
    **{f"SPV_{name}": "" for name in _IN_VULKAN_1_3.split()},
    **{f"SPV_{name}": f"VK_{name}" for name in _NAMED_ALIKE.split()},
    **{f"SPV_{name}": f"VK_{name.replace('_', '_shader_', 1)}" for name in _NAMED_WITH_SHADER.split()},
    "SPV_EXT_fragment_fully_covered": "VK_EXT_conservative_rasterization",
    "SPV_EXT_shader_atomic_float16_add": "VK_EXT_shader_atomic_float2",
    "SPV_EXT_shader_atomic_float_add": "VK_EXT_shader_atomic_float",
    "SPV_EXT_shader_atomic_float_min_max": "VK_EXT_shader_atomic_float2",
    "SPV_EXT_shader_image_int64": "VK_EXT_shader_image_atomic_int64",
    "SPV_KHR_post_depth_coverage": "VK_EXT_post_depth_coverage",
    "SPV_KHR_ray_tracing": "VK_KHR_ray_tracing_pipeline",
    "SPV_KHR_shader_ballot": "VK_EXT_shader_subgroup_ballot",
    "SPV_KHR_subgroup_vote": "VK_EXT_shader_subgroup_vote",
    "SPV_NV_shader_atomic_fp16_vector": "VK_NV_shader_atomic_float16_vector",
    "SPV_NV_shader_subgroup_partitioned": "VK_NV_shader_subgroup_partitioned VK_EXT_shader_subgroup_partitioned",
    "SPV_NV_tensor_addressing": "VK_NV_cooperative_matrix2",
}
# No Vulkan device has these, so a skip would hide the compiler's fault.
_FORBIDDEN = {
    4: "Addresses",
    5: "Linkage",
    6: "Kernel",
    7: "Vector16",
    8: "Float16Buffer",
    38: "GenericPointer",
}


def promoted(enabled: Set[str], binary: bytes) -> bytes:
    """Compilers still name NVIDIA's extension for derivatives, which Khronos adopted unchanged."""
    if "VK_NV_compute_shader_derivatives" in enabled:
        return binary
    return binary.replace(b"SPV_NV_compute_shader_derivatives\0", b"SPV_KHR_compute_shader_derivatives")


def check_requirements(enabled: Set[str], module: Module) -> None:
    capabilities, extensions = sorted(module.capabilities), sorted(module.extensions)
    if forbidden := [_FORBIDDEN[number] for number in capabilities if number in _FORBIDDEN]:
        raise CaseError(f"the SPIR-V has the capability {', '.join(forbidden)}, which Vulkan does not allow")
    # An extension's name says more than the numbers of its capabilities.
    unknown = [name for name in extensions if name not in SPIRV_EXTENSIONS] or [
        f"SPIR-V capability {number}" for number in capabilities if number not in CAPABILITIES
    ]
    if unknown:
        raise Unsupported(f"the shader needs {listed(unknown, FEW)}, which goldendb does not support")
    for needs in ([SPIRV_EXTENSIONS[name] for name in extensions], [CAPABILITIES[n] for n in capabilities]):
        choices = [need.split() for need in dict.fromkeys(needs) if need]
        if lacking := [names[0] for names in choices if enabled.isdisjoint(names)]:
            raise Unsupported(f"the shader needs {listed(lacking, FEW)}, which this Vulkan device lacks")
