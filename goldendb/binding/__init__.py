"""Binders fit a case's buffers and values to a build's parameters, and refuse what does not fit."""

from goldendb.binding.bound import Bound
from goldendb.model.build import Build
from goldendb.model.case import Case


def bind(case: Case, build: Build, backend: str) -> Bound:
    """The case's buffers already hold `Bytes` or nothing. Raises `CaseError` or `Unsupported`."""
    if not case.kernel.is_shader:
        from goldendb.binding.arguments import bind_arguments

        return bind_arguments(case, build)
    from goldendb.binding.shader import bind_shader

    return bind_shader(case, build, backend)
