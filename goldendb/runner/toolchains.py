"""What must hold of a chosen toolchain before any case runs."""

from collections.abc import Sequence

from goldendb.model.build import ToolchainSpec
from goldendb.model.errors import GoldenDBError, UsageError
from goldendb.model.targets import TOOLCHAINS
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.project import Project


def backends_for(
    named: Sequence[str], project: Project, specs: Sequence[ToolchainSpec | None]
) -> Sequence[str]:
    """Those that were named, or else the project's. If the toolchains serve none of those, their own."""
    kinds = {spec.kind: TOOLCHAINS[spec.kind] for spec in specs if spec}
    if not kinds:
        return named
    first, *others = kinds.values()
    served = [backend for backend in first.backends if all(backend in kind.backends for kind in others)]
    if not (served and set(first.languages).intersection(*(kind.languages for kind in others))):
        raise UsageError(f"{' and '.join(kinds)} cannot be compared: no case is compiled by all of them")
    if strangers := [backend for backend in named if backend not in served]:
        raise UsageError(f"{' or '.join(kinds)} does not build for {strangers[0]}. Use --backend {served[0]}")
    usual = chosen_backends(named, project)
    return (
        named
        if set(usual) <= set(served)
        else [backend for backend in usual if backend in served] or served[:1]
    )


def names_of(
    machine: Machine, new: ToolchainSpec | None, old: ToolchainSpec | None, backends: Sequence[str]
) -> tuple[str | None, str | None]:
    """Raises `UsageError` for one that does not start, whose cases would otherwise all skip or count as `xfail`."""
    kinds = [TOOLCHAINS[spec.kind] for spec in (new, old) if spec]
    if not kinds:
        return None, None
    language = next(name for name in kinds[0].languages if name in kinds[-1].languages)

    def name(spec: ToolchainSpec | None) -> str:
        try:
            found = (machine.toolchain(language, backend, spec).result().name for backend in backends)
            return "; ".join(dict.fromkeys(found))
        except GoldenDBError as error:
            raise UsageError(
                f"the {f'toolchain {spec}' if spec else 'usual toolchain'} cannot be used: {error}"
            ) from None

    return name(new), name(old) if old else None
