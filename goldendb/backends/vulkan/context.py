"""A logical device, with its memory and a queue to send commands to."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import vulkan as vk

from goldendb.backends.vulkan.drivers import Adapter, properties
from goldendb.backends.vulkan.features import Features
from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError, DeviceUnavailable, KernelFault, Unsupported

_QUEUE_ABILITIES = vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT
_ANY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT
_ON_DEVICE = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_MAPPABLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_STAGING_SIZE = 16 << 20


@contextmanager
def translated_errors(doing: str, advice: str = "") -> Iterator[None]:
    """`advice` follows the message of a lost device."""
    try:
        yield
    except vk.VkErrorDeviceLost:
        raise KernelFault(
            f"the Vulkan device was lost while {doing}: the shader faulted or hung{advice}"
        ) from None
    except (vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory):
        raise Unsupported(f"the Vulkan device ran out of memory while {doing}") from None
    except vk.VkError as error:
        raise CaseError(f"the Vulkan driver failed while {doing}: {type(error).__name__}") from None


def barrier(commands: Any, stages: int = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT) -> None:
    """Everything before it ends, and is visible, before anything after it starts."""
    memory = vk.VkMemoryBarrier(srcAccessMask=_ANY_ACCESS, dstAccessMask=_ANY_ACCESS)
    vk.vkCmdPipelineBarrier(commands, stages, stages, 0, 1, [memory], 0, None, 0, None)


def copy(commands: Any, source: Any, target: Any, size: int, start: int = 0, to: int = 0) -> None:
    if size:
        vk.vkCmdCopyBuffer(commands, source, target, 1, [vk.VkBufferCopy(start, to, size)])


def cannot_allocate(size: int) -> Unsupported:
    return Unsupported(f"the Vulkan device cannot allocate {size} bytes")


class Context:
    """It lasts as long as the process."""

    def __init__(self, adapter: Adapter) -> None:
        self.physical = adapter.handle
        self._properties = vk.vkGetPhysicalDeviceProperties(self.physical)
        self.limits = self._properties.limits
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.physical)
        able = [i for i, f in enumerate(families) if f.queueFlags & _QUEUE_ABILITIES == _QUEUE_ABILITIES]
        if not able:
            raise DeviceUnavailable(f"{adapter.name} has no Vulkan queue that can both compute and draw")
        family, features = able[0], Features(adapter)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        info = vk.VkDeviceCreateInfo(
            pNext=features.chain, pQueueCreateInfos=[queue], ppEnabledExtensionNames=features.extensions
        )
        self.device = vk.vkCreateDevice(self.physical, info, None)
        self.enabled = features.names
        self.timestamp_bits: int = families[family].timestampValidBits
        self._queue = vk.vkGetDeviceQueue(self.device, family, 0)
        self._pool = vk.vkCreateCommandPool(
            self.device, vk.VkCommandPoolCreateInfo(queueFamilyIndex=family), None
        )
        request = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self.device, request)
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(self.physical)
        sizes = properties(self.physical, vk.VkPhysicalDeviceMaintenance3Properties())
        self._largest_allocation = sizes.maxMemoryAllocationSize
        self._largest_buffer = properties(
            self.physical, vk.VkPhysicalDeviceVulkan13Properties()
        ).maxBufferSize
        # All bytes pass through this buffer, since the host reads a GPU's own memory slowly or not at all.
        self._staging, memory = self._buffer(ExitStack(), _STAGING_SIZE, 0, on_host=True)
        self._mapped = np.frombuffer(vk.vkMapMemory(self.device, memory, 0, _STAGING_SIZE, 0), np.uint8)

    def create(self, owned: ExitStack, kind: str, **fields: Any) -> Any:
        """Calls `vkCreate<kind>`. Closing `owned` destroys the object."""
        created = getattr(vk, f"vkCreate{kind}")(
            self.device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None
        )
        owned.callback(getattr(vk, f"vkDestroy{kind}"), self.device, created, None)
        return created

    def new_buffer(self, owned: ExitStack, size: int, usage: int = 0) -> Any:
        """In the device's memory. It can be copied from and to."""
        return self._buffer(owned, max(size, 1), usage)[0]

    def allocate(self, owned: ExitStack, needs: Any, on_host: bool = False) -> Any:
        """Memory that meets a buffer's or an image's requirements."""
        kinds = [
            (index, self._memory.memoryTypes[index])
            for index in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1
        ]
        # Vulkan promises each of the last choices, and lists plainer and faster types first.
        index, kind = next(
            (index, kind)
            for flags in ((_MAPPABLE | _CACHED, _MAPPABLE) if on_host else (_ON_DEVICE, 0))
            for index, kind in kinds
            if kind.propertyFlags & flags == flags
        )
        if needs.size <= min(self._largest_allocation, self._memory.memoryHeaps[kind.heapIndex].size):
            addressed = vk.VkMemoryAllocateFlagsInfo(flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
            info = vk.VkMemoryAllocateInfo(pNext=addressed, allocationSize=needs.size, memoryTypeIndex=index)
            with suppress(vk.VkErrorOutOfDeviceMemory, vk.VkErrorOutOfHostMemory, vk.VkErrorTooManyObjects):
                memory = vk.vkAllocateMemory(self.device, info, None)
                owned.callback(vk.vkFreeMemory, self.device, memory, None)
                return memory
        raise cannot_allocate(needs.size)

    def upload(self, data: Array, buffer: Any) -> None:
        for start in range(0, data.size, _STAGING_SIZE):
            part = data[start : start + _STAGING_SIZE]
            self._mapped[: part.size] = part
            self.execute(partial(copy, source=self._staging, target=buffer, size=part.size, to=start))

    def download(self, buffer: Any, size: int) -> Array:
        data = np.empty(size, np.uint8)
        for start in range(0, size, _STAGING_SIZE):
            part = data[start : start + _STAGING_SIZE]
            self.execute(partial(copy, source=buffer, target=self._staging, size=part.size, start=start))
            part[:] = self._mapped[: part.size]
        return data

    def execute(self, record: Callable[[Any], None]) -> None:
        """Records commands, runs them and waits."""
        commands = self._commands[0]
        vk.vkResetCommandPool(self.device, self._pool, 0)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        barrier(commands)
        record(commands)
        barrier(commands, vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | vk.VK_PIPELINE_STAGE_HOST_BIT)
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
        vk.vkQueueWaitIdle(self._queue)

    def _buffer(self, owned: ExitStack, size: int, usage: int, on_host: bool = False) -> tuple[Any, Any]:
        if size > self._largest_buffer:
            raise cannot_allocate(size)
        usage |= vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
        buffer = self.create(owned, "Buffer", size=size, usage=usage)
        memory = self.allocate(owned, vk.vkGetBufferMemoryRequirements(self.device, buffer), on_host)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        return buffer, memory
