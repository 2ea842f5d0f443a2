"""Asks NVIDIA's compilers about a file that the host compiler refuses, since the fault may be goldendb's."""

import re

from goldendb.compilers import Toolchain, toolchain_for
from goldendb.compilers.host.options import Options
from goldendb.compilers.nvcc_options import Role
from goldendb.compilers.tools import UserCache
from goldendb.compilers.workspace import Workspace
from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import CaseError, GoldenDBError, SeemsUnsupported, Unsupported

_DEVICE = 90  # the architecture whose limits the host has
_PLACE = re.compile(r"^(.+?)[:(](\d+)[:)][\d: ]*(?:fatal |catastrophic )?error", re.M)


def judged_refusal(messages: str, space: Workspace, options: Options, cache: UserCache) -> GoldenDBError:
    """A skip if one of them compiles the kernel, and otherwise the host compiler's error."""
    device = options.architecture.number if options.given.of(Role.ARCHITECTURE) else _DEVICE
    for kind in ("nvrtc", "nvcc"):
        try:
            toolchain = toolchain_for("cuda", "cuda", ToolchainSpec(kind), cache)
            toolchain.compile(space, f"sm_{device}")
        except Unsupported:
            continue
        except CaseError as error:
            ours = _PLACE.findall(messages)[:1]
            if ours and ours == _PLACE.findall(str(error))[:1]:
                break  # two compilers blame the same line, which spares the wait for nvcc
        else:
            name = toolchain.cuda_compilers[0].name
            cause = next((line for line in messages.splitlines() if "error" in line), messages)
            reason = f"the cpu backend cannot compile this file, although {name} can: {cause}"
            if device != (own := options.architecture).number and _refuses(toolchain, space, str(own)):
                reason = (
                    f"it compiles for sm_{device}, but {name} also rejects it for {own}, which the cpu "
                    f'backend emulates. Correct it, or set arch = "sm_{device}": {cause}'
                )
            return SeemsUnsupported(reason)
    return CaseError(messages)


def _refuses(toolchain: Toolchain, space: Workspace, architecture: str) -> bool:
    try:
        toolchain.compile(space, architecture)
    except (CaseError, Unsupported) as error:
        return isinstance(error, CaseError)
    return False
