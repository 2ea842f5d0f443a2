"""A build and its plan, loaded on the device."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import vulkan as vk

from goldendb.backends.vulkan.context import Context, barrier, translated_errors
from goldendb.backends.vulkan.descriptors import DescriptorSets
from goldendb.backends.vulkan.memory import BufferMemory, Memory, SamplerMemory, TextureMemory, allocate
from goldendb.backends.vulkan.pipelines import ComputeStep, DrawStep, Shaders
from goldendb.backends.vulkan.requirements import check_requirements, promoted
from goldendb.compilers.spirv import read_module, split_modules
from goldendb.model.build import Build
from goldendb.model.device import DeviceInfo
from goldendb.model.draws import draw_hang_advice
from goldendb.model.errors import Unsupported
from goldendb.model.plan import Dispatch, Plan


class VulkanProgram:
    timing_method = "timestamps"

    def __init__(self, context: Context, build: Build, plan: Plan, device: DeviceInfo) -> None:
        self._context, self._advice = context, draw_hang_advice(plan.dispatches, device)
        self._saved: list[BufferMemory | TextureMemory] = []
        self.memory: dict[str, Memory] = {}
        binary = promoted(context.enabled, build.binary.data)
        module = read_module(binary)
        check_requirements(context.enabled, module)
        with ExitStack() as owned:
            uses = _uses(plan)
            for allocation in plan.allocations:
                self.memory[allocation.name] = allocate(context, allocation, uses[allocation.name])
                owned.callback(self.memory[allocation.name].close)
            self._sets = DescriptorSets(context, owned, module.resources, plan.descriptors, self.memory)
            pushed = vk.VkPushConstantRange(vk.VK_SHADER_STAGE_ALL, 0, context.limits.maxPushConstantsSize)
            self._layout = context.create(
                owned, "PipelineLayout", pSetLayouts=self._sets.layouts, pPushConstantRanges=[pushed]
            )
            modules = [
                (read_module(code), context.create(owned, "ShaderModule", codeSize=len(code), pCode=code))
                for code in split_modules(binary)
            ]
            shaders = Shaders(context, owned, modules, self._layout)
            self._steps = [
                (
                    DrawStep(shaders, d, d.draw, self.memory) if d.draw else ComputeStep(shaders, d),
                    self._pushed(d),
                )
                for d in plan.dispatches
            ]
            self._owned = owned.pop_all()

    def launch(self, reorder: bool = False) -> None:
        with translated_errors("running the shader", self._advice):
            self._context.execute(self._record)

    def checkpoint(self, names: Collection[str]) -> None:
        self._saved = [memory for name in names if not isinstance(memory := self.memory[name], SamplerMemory)]

        def save(commands: Any) -> None:
            for memory in self._saved:
                memory.save(commands)

        with translated_errors("copying the inputs"):
            self._context.execute(save)

    def time(self, count: int) -> list[float]:
        context = self._context
        if not context.timestamp_bits:
            raise Unsupported("this Vulkan device's queue has no timestamps")
        with translated_errors("timing the shader", self._advice), ExitStack() as owned:
            pool = context.create(
                owned, "QueryPool", queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2 * count
            )
            context.execute(lambda commands: self._record_timed(commands, pool, count))
            ticks = vk.ffi.new("uint64_t[]", 2 * count)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            vk.vkGetQueryPoolResults(context.device, pool, 0, len(ticks), 8 * len(ticks), ticks, 8, flags)
        tick, wrap = context.limits.timestampPeriod * 1e-9, 1 << context.timestamp_bits
        return [(ticks[2 * sample + 1] - ticks[2 * sample]) % wrap * tick for sample in range(count)]

    def close(self) -> None:
        self._owned.close()
        self._steps = []

    def _pushed(self, dispatch: Dispatch) -> bytes:
        data = (
            block.resolve(lambda name: self.memory[name].address)
            if (block := dispatch.push_constants)
            else b""
        )
        limit = self._context.limits.maxPushConstantsSize
        if len(data) > limit:
            raise Unsupported(f"the push constants take {len(data)} bytes; this device's limit is {limit}")
        return data.ljust(limit, b"\0")  # so that what the plan leaves unset reads as zero

    def _record(self, commands: Any) -> None:
        for index, (step, pushed) in enumerate(self._steps):
            if index:
                barrier(commands)
            vk.vkCmdBindPipeline(commands, step.bind_point, step.pipeline)
            if sets := self._sets.sets:
                vk.vkCmdBindDescriptorSets(
                    commands, step.bind_point, self._layout, 0, len(sets), sets, 0, None
                )
            data = vk.ffi.from_buffer(pushed)
            vk.vkCmdPushConstants(commands, self._layout, vk.VK_SHADER_STAGE_ALL, 0, len(pushed), data)
            step.record(commands)

    def _record_timed(self, commands: Any, pool: Any, count: int) -> None:
        """All samples go in one submission, so the host's pace does not enter them."""
        vk.vkCmdResetQueryPool(commands, pool, 0, 2 * count)
        for sample in range(count):
            for memory in self._saved:
                memory.restore(commands)
            barrier(commands)
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * sample)
            self._record(commands)
            vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 2 * sample + 1)
            barrier(commands)


def _uses(plan: Plan) -> dict[str, set[str]]:
    uses: dict[str, set[str]] = defaultdict(set)
    for descriptor in plan.descriptors:
        uses[descriptor.allocation].add(descriptor.kind)
    for draw in filter(None, (dispatch.draw for dispatch in plan.dispatches)):
        uses[draw.target].add("color_attachment")
        uses[draw.vertex_buffer or ""].add("vertex_buffer")
    return uses
