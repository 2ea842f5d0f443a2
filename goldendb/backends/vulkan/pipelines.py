"""A plan's dispatches and draws, each with its pipeline."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from math import prod
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan.context import Context
from goldendb.backends.vulkan.formats import vulkan_format
from goldendb.backends.vulkan.images import GENERAL, new_image
from goldendb.backends.vulkan.memory import BufferMemory, Memory, TextureMemory
from goldendb.compilers.spirv import Module
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.pipeline import Draw
from goldendb.model.plan import Dispatch
from goldendb.model.shader import Texture

_STAGE_BITS = {
    "compute": vk.VK_SHADER_STAGE_COMPUTE_BIT,
    "vertex": vk.VK_SHADER_STAGE_VERTEX_BIT,
    "pixel": vk.VK_SHADER_STAGE_FRAGMENT_BIT,
}
_ALL_CHANNELS = 0b1111


@dataclass(frozen=True)
class Shaders:
    """What the pipelines of one program share."""

    context: Context
    owned: ExitStack
    modules: Sequence[tuple[Module, Any]]  # each with its handle
    layout: Any

    def stage(self, stage: str, name: str, dispatch: Dispatch) -> Any:
        module, code = self._module_of(stage, name)
        entries, data = [], b""
        for number, value in dispatch.specialization:
            entries.append(vk.VkSpecializationMapEntry(number, len(data), len(value)))
            data += value
        constants = vk.VkSpecializationInfo(
            pMapEntries=entries, dataSize=len(data), pData=vk.ffi.from_buffer(data)
        )
        info = vk.VkPipelineShaderStageCreateInfo(
            stage=_STAGE_BITS[stage],
            module=code,
            pName=module.entry(stage, name),
            pSpecializationInfo=constants,
        )
        self.owned.callback(id, info)  # a struct that embeds this one does not keep its pointers alive
        return info

    def _module_of(self, stage: str, name: str) -> tuple[Module, Any]:
        named = [found for found in self.modules if (stage, name) in found[0].entries]
        candidates = named or [found for found in self.modules if stage in dict(found[0].entries)]
        if len(candidates) != 1:
            raise CaseError(f"the SPIR-V has {'more than one' if named else 'no'} {stage} entry named {name}")
        return candidates[0]

    def pipeline(self, create: Any, info: Any) -> Any:
        try:
            pipeline = create(self.context.device, None, 1, [info], None)[0]
        except vk.VkError as error:
            if "OutOf" in type(error).__name__:
                raise
            raise CaseError(
                f"the Vulkan driver refuses the SPIR-V ({type(error).__name__}). "
                "To see why, install the validation layer and set VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation"
            ) from None
        self.owned.callback(vk.vkDestroyPipeline, self.context.device, pipeline, None)
        return pipeline


class ComputeStep:
    bind_point = vk.VK_PIPELINE_BIND_POINT_COMPUTE

    def __init__(self, shaders: Shaders, dispatch: Dispatch) -> None:
        _check_limits(shaders.context.limits, dispatch)
        self._grid = dispatch.grid
        stage = shaders.stage("compute", dispatch.symbol, dispatch)
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=shaders.layout)
        self.pipeline = shaders.pipeline(vk.vkCreateComputePipelines, info)

    def record(self, commands: Any) -> None:
        vk.vkCmdDispatch(commands, *self._grid)


def _check_limits(limits: Any, dispatch: Dispatch) -> None:
    """A driver need not check them, and may run part of the grid."""
    for what, sizes, most in (
        ("grid", dispatch.grid, limits.maxComputeWorkGroupCount),
        ("group", dispatch.block, limits.maxComputeWorkGroupSize),
    ):
        if any(size > limit for size, limit in zip(sizes, most, strict=True)):
            raise CaseError(f"the {what} {list(sizes)} exceeds this device's limit, {list(most)}")
    if prod(dispatch.block) > limits.maxComputeWorkGroupInvocations:
        most = limits.maxComputeWorkGroupInvocations
        raise CaseError(f"a group has {prod(dispatch.block)} threads, but this device's limit is {most}")


class DrawStep:
    """With DirectX's conventions: y points up, and a counter-clockwise triangle faces the front."""

    bind_point = vk.VK_PIPELINE_BIND_POINT_GRAPHICS

    def __init__(
        self, shaders: Shaders, dispatch: Dispatch, draw: Draw, memory: Mapping[str, Memory]
    ) -> None:
        target = memory[draw.target]
        assert isinstance(target, TextureMemory)
        self._draw, self._target, self._context = draw, target, shaders.context
        self._vertices = memory[draw.vertex_buffer] if draw.vertex_buffer else None
        if draw.topology == "point" and "maintenance5" not in self._context.enabled:
            raise Unsupported("a point list needs VK_KHR_maintenance5, which this Vulkan device lacks")
        depth = Texture("2d", target.texture.extent, 1, depth=True)
        _, self._depth = new_image(self._context, shaders.owned, depth, "D32Float", ["depth_attachment"])
        width, height, _ = target.texture.extent
        self._area = vk.VkRect2D(extent=vk.VkExtent2D(width, height))
        viewport = vk.VkViewport(0, height, width, -height, 0, 1)
        attachments = vk.VkPipelineRenderingCreateInfo(
            pColorAttachmentFormats=[vulkan_format(self._context, target.format, "color_attachment")],
            depthAttachmentFormat=vk.VK_FORMAT_D32_SFLOAT,
        )
        info = vk.VkGraphicsPipelineCreateInfo(
            pNext=attachments,
            pStages=[
                shaders.stage("vertex", dispatch.symbol, dispatch),
                shaders.stage("pixel", draw.pixel_entry, dispatch),
            ],
            pVertexInputState=self._vertex_input(),
            pInputAssemblyState=vk.VkPipelineInputAssemblyStateCreateInfo(
                topology=getattr(vk, f"VK_PRIMITIVE_TOPOLOGY_{draw.topology.upper()}_LIST")
            ),
            pViewportState=vk.VkPipelineViewportStateCreateInfo(
                pViewports=[viewport], pScissors=[self._area]
            ),
            pRasterizationState=vk.VkPipelineRasterizationStateCreateInfo(
                frontFace=vk.VK_FRONT_FACE_COUNTER_CLOCKWISE, lineWidth=1.0
            ),
            pMultisampleState=vk.VkPipelineMultisampleStateCreateInfo(rasterizationSamples=1),
            pDepthStencilState=vk.VkPipelineDepthStencilStateCreateInfo(
                depthTestEnable=True, depthWriteEnable=True, depthCompareOp=vk.VK_COMPARE_OP_LESS_OR_EQUAL
            ),
            pColorBlendState=vk.VkPipelineColorBlendStateCreateInfo(
                pAttachments=[vk.VkPipelineColorBlendAttachmentState(colorWriteMask=_ALL_CHANNELS)]
            ),
            layout=shaders.layout,
        )
        self.pipeline = shaders.pipeline(vk.vkCreateGraphicsPipelines, info)

    def _vertex_input(self) -> Any:
        attributes = [
            vk.VkVertexInputAttributeDescription(
                a.location, 0, vulkan_format(self._context, a.format, "vertex_buffer"), a.offset
            )
            for a in self._draw.attributes
        ]
        streams = [vk.VkVertexInputBindingDescription(0, self._draw.vertex_stride)] if self._vertices else []
        return vk.VkPipelineVertexInputStateCreateInfo(
            pVertexBindingDescriptions=streams, pVertexAttributeDescriptions=attributes
        )

    def record(self, commands: Any) -> None:
        far = vk.VkClearValue(depthStencil=vk.VkClearDepthStencilValue(depth=1.0))
        color, depth = (
            vk.VkRenderingAttachmentInfo(
                imageView=view, imageLayout=GENERAL, loadOp=vk.VK_ATTACHMENT_LOAD_OP_CLEAR, clearValue=clear
            )
            for view, clear in ((self._target.view, None), (self._depth, far))
        )
        rendering = vk.VkRenderingInfo(
            renderArea=self._area, layerCount=1, pColorAttachments=[color], pDepthAttachment=depth
        )
        vk.vkCmdBeginRendering(commands, rendering)
        if isinstance(self._vertices, BufferMemory):
            vk.vkCmdBindVertexBuffers(
                commands, 0, 1, [self._vertices.handle], [self._vertices.allocation.guard]
            )
        vk.vkCmdDraw(commands, self._draw.vertex_count, 1, 0, 0)
        vk.vkCmdEndRendering(commands)
