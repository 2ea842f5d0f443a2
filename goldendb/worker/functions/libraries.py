"""Tells whether a user's files have changed an installed library, which the next file must not inherit."""

import ast
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from goldendb.compilers.probes import by_version

_SETTERS = ("set", "enable_", "disable_", "use_")


def are_changed(files: Iterable[str]) -> bool:
    """The files' own modules are forgotten already, so any package that is left is a library."""
    # A list, since reading one of them may add to the files.
    sources = [file for file in files if file.endswith(".py") and Path(file).is_file()]
    targets = {name for file in sources for name in _changed_packages(file)}
    return bool(targets & sys.modules.keys()) or _has_other_settings()


@by_version
def _changed_packages(file: str) -> set[str]:
    """Those that it assigns into, as in `F.gelu = fast_gelu`, or whose setters it calls."""
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError):  # it was opened as data
        nodes += ast.walk(ast.parse(Path(file).read_bytes()))
    packages, targets = dict[str, str](), list[ast.expr]()
    for node in nodes:
        if isinstance(node, ast.Import):
            packages |= {a.asname or a.name.partition(".")[0]: a.name for a in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            packages |= {a.asname or a.name: node.module for a in node.names}
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            targets.append(node)
        elif isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            targets += node.args[:1] if name == "setattr" else [node.func] * str(name).startswith(_SETTERS)
    roots = {ast.unparse(target).partition(".")[0] for target in targets}
    return {packages[root].partition(".")[0] for root in roots & packages.keys()}


def _has_other_settings() -> bool:
    """Whether PyTorch no longer computes as it does by default. Another library may have seen to that."""
    if not (torch := sys.modules.get("torch")):
        return False
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    try:
        usually_on = [
            torch.get_float32_matmul_precision() == "highest",
            torch.get_default_dtype() == torch.float32,
            torch.get_default_device().type == "cpu",
            *(torch.is_grad_enabled(), cudnn.enabled, cudnn.allow_tf32),
            *(matmul.allow_fp16_reduced_precision_reduction, matmul.allow_bf16_reduced_precision_reduction),
        ]
        usually_off = [
            matmul.allow_tf32,
            cudnn.benchmark,
            cudnn.deterministic,
            torch.are_deterministic_algorithms_enabled(),
        ]
    except (RuntimeError, AttributeError):  # as after a change through its newer interface
        return True
    return not all(usually_on) or any(usually_off)
