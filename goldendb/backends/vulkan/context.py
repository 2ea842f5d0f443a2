"""slangpy's device as Vulkan handles, and a queue to send commands to."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import vulkan as vk

from goldendb.model.errors import CaseError, KernelFault, Unsupported

_QUEUE_ABILITIES = vk.VK_QUEUE_GRAPHICS_BIT | vk.VK_QUEUE_COMPUTE_BIT
_ANY_ACCESS = vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT


def handle(native: Any) -> Any:
    """One of slangpy's `NativeHandle`s, as the bindings take it."""
    return vk.ffi.cast(native.type.name, native.value)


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
    except (vk.VkError, RuntimeError) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise CaseError(f"the Vulkan driver failed while {doing}: {cause}") from None


def barrier(commands: Any) -> None:
    """Everything before it ends, and is visible, before anything after it starts."""
    stages = vk.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
    memory = vk.VkMemoryBarrier(srcAccessMask=_ANY_ACCESS, dstAccessMask=_ANY_ACCESS)
    vk.vkCmdPipelineBarrier(commands, stages, stages, 0, 1, [memory], 0, None, 0, None)


class Context:
    def __init__(self, slang_device: Any, extensions: frozenset[str]) -> None:
        self.slang = slang_device
        _, self.physical, self.device = map(handle, slang_device.native_handles)
        self._properties = vk.vkGetPhysicalDeviceProperties(self.physical)
        self.limits = self._properties.limits
        self.extensions = extensions
        # slangpy creates one queue, of the first family that can both draw and compute.
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.physical)
        family = next(
            i for i, f in enumerate(families) if f.queueFlags & _QUEUE_ABILITIES == _QUEUE_ABILITIES
        )
        self.timestamp_bits: int = families[family].timestampValidBits
        self._queue = vk.vkGetDeviceQueue(self.device, family, 0)
        self._pool = vk.vkCreateCommandPool(
            self.device, vk.VkCommandPoolCreateInfo(queueFamilyIndex=family), None
        )
        request = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self.device, request)

    def create(self, owned: ExitStack, kind: str, **fields: Any) -> Any:
        """Calls `vkCreate<kind>`. Closing `owned` destroys the object."""
        created = getattr(vk, f"vkCreate{kind}")(
            self.device, getattr(vk, f"Vk{kind}CreateInfo")(**fields), None
        )
        owned.callback(getattr(vk, f"vkDestroy{kind}"), self.device, created, None)
        return created

    def execute(self, record: Callable[[Any], None]) -> None:
        """Records commands, runs them after all that slangpy has sent, and waits."""
        commands = self._commands[0]
        vk.vkResetCommandPool(self.device, self._pool, 0)
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        barrier(commands)
        record(commands)
        barrier(commands)
        vk.vkEndCommandBuffer(commands)
        vk.vkQueueSubmit(self._queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
        vk.vkQueueWaitIdle(self._queue)
