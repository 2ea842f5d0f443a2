"""Binders fit a case's buffers and values to a build's parameters, and refuse what does not fit."""

from goldendb.binding.bound import Bound, guard_for, packings
from goldendb.model.build import Build
from goldendb.model.case import Case
from goldendb.model.pipeline import RegisterBindings
from goldendb.model.plan import Allocation, Plan
from goldendb.model.recording import Recording


def bind(case: Case, build: Build | Recording, backend: str) -> Bound:
    """The case's buffers already hold `Bytes` or nothing. Raises `CaseError` or `Unsupported`."""
    if isinstance(build, Recording) or case.kernel.runs_in_place:
        buffers = tuple(
            Allocation(b.name, b.device_size, guard_for(b.size)) for b in case.buffers if not b.returned
        )
        plan = Plan(buffers, (), recording=build if isinstance(build, Recording) else None)
        return Bound(case, plan, packings(case))
    if not case.kernel.is_shader:
        from goldendb.binding.arguments import bind_arguments

        return bind_arguments(case, build)
    if isinstance(case.bindings, RegisterBindings) and build.reflection is None:
        from goldendb.binding.descriptor_sets import bind_descriptor_sets

        return bind_descriptor_sets(case, build, case.bindings)
    from goldendb.binding.shader import bind_shader

    return bind_shader(case, build, backend)
