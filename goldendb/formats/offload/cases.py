"""Puts one RUN line's kernel, pipeline and expectation together."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from goldendb.compilers.workspace import COMPUTED_INCLUDE
from goldendb.formats.includes import includes
from goldendb.formats.offload.buffers import BUFFER_KEYS, read_buffer
from goldendb.formats.offload.conditions import SLANG
from goldendb.formats.offload.document import Node, PipelineError, load
from goldendb.formats.offload.launches import (
    read_launch,
    read_push_constants,
    read_specialization,
    read_stages,
)
from goldendb.formats.offload.resources import Resources
from goldendb.formats.offload.results import read_result
from goldendb.formats.offload.run_lines import Compile, Execution
from goldendb.formats.offload.sections import Section
from goldendb.model.blob import Blob
from goldendb.model.case import Case
from goldendb.model.errors import CaseError, Unsupported
from goldendb.model.expectations import OffloadExpectation
from goldendb.model.kernel import Kernel
from goldendb.model.pipeline import RegisterBindings
from goldendb.model.shader import ShaderOptions
from goldendb.model.targets import BACKENDS

_BEFORE_BUFFERS = "Shaders RuntimeSettings"
_AFTER_BUFFERS = "Samplers Results DescriptorSets Bindings PushConstants DispatchParameters"
_RAY_KEYS = "AccelerationStructures RayTracingPipelineConfig HitGroups ShaderBindingTable"
_STAGES = {"cs": "Compute", "vs": "Vertex", "ps": "Pixel"}


@dataclass(frozen=True)
class TestFile:
    path: str
    text: str
    sections: dict[str, Section]
    backend: str
    compiler: str  # as conditions name it

    def section(self, name: str) -> Section:
        if name not in self.sections:
            raise CaseError(f"{self.path}: a RUN line uses {name}, but no line `#--- {name}` opens it")
        return self.sections[name]


def make_case(test: TestFile, variant: str, execution: Execution) -> Case:
    expectation = OffloadExpectation(must_fail=execution.must_fail)
    if execution.prefix:
        expectation = replace(expectation, patterns=Blob(test.text.encode()), prefix=execution.prefix)
    try:
        return _runnable(test, variant, execution, expectation)
    except PipelineError as refusal:
        if not execution.must_fail:
            raise
        expectation = replace(expectation, refusal=str(refusal).partition(": ")[2])
        return _unlaunched(test, variant, execution.objects, expectation)


def make_compile_case(test: TestFile, variant: str, compiled: Compile) -> Case:
    """For an object that no pipeline runs. All that is expected is that it compiles."""
    if test.compiler == SLANG and not _stage(compiled):
        raise Unsupported(
            f"{test.path}:{compiled.line}: goldendb does not support the profile "
            f"{compiled.profile} for Slang. Choose Clang or DXC with --toolchain"
        )
    return _unlaunched(test, variant, [compiled], OffloadExpectation())


def _unlaunched(
    test: TestFile, variant: str, objects: Sequence[Compile], expectation: OffloadExpectation
) -> Case:
    kernel, bindings = _kernel(test, objects), RegisterBindings(())
    return Case(
        test.path, variant, kernel, (), (), bindings=bindings, expectations=(expectation,), lenient=True
    )


def _runnable(test: TestFile, variant: str, execution: Execution, expectation: OffloadExpectation) -> Case:
    pipeline = load(test.section(execution.pipeline), test.path)
    pipeline.only(f"{_BEFORE_BUFFERS} Buffers {_AFTER_BUFFERS} {_RAY_KEYS} DispatchSize")
    stages = read_stages(pipeline)
    if any(key in pipeline for key in _RAY_KEYS.split()):
        raise Unsupported(
            "goldendb does not support ray tracing, and this pipeline has acceleration structures"
        )
    if [_stage(compiled) for compiled in execution.objects] != stages:
        raise CaseError(
            f"{test.path}:{execution.line}: give one object for each of {', '.join(stages)}, "
            "in that order and with its profile"
        )
    if test.compiler != SLANG:
        _check_entries(pipeline, execution.objects)
    kernel = _kernel(test, execution.objects)
    resources = _resources(pipeline, kernel, test)
    launch = read_launch(pipeline, kernel.entries, resources)
    bindings = RegisterBindings(
        tuple(resources.registers),
        read_push_constants(pipeline),
        read_specialization(pipeline),
        tuple(resources.vulkan),
    )
    expectation = _completed(expectation, pipeline, resources)
    return Case(
        test.path,
        variant,
        kernel,
        (launch,),
        tuple(resources.buffers),
        samplers=tuple(resources.samplers.values()),
        bindings=bindings,
        expectations=() if expectation == OffloadExpectation() else (expectation,),
        lenient=True,
    )


def _check_entries(pipeline: Node, objects: Sequence[Compile]) -> None:
    """Upstream's Vulkan runner asks each module for the pipeline's `Entry`."""
    for shader, compiled in zip(pipeline.get("Shaders"), objects, strict=False):
        if (entry := shader["Entry"]).text() != compiled.entry:
            raise entry.error(
                f"Entry is {entry.value}, but line {compiled.line} compiles {compiled.entry}. "
                "Give -E the same name"
            )


def _stage(compiled: Compile) -> str | None:
    return _STAGES.get(compiled.profile.partition("_")[0])


def _kernel(test: TestFile, objects: Sequence[Compile]) -> Kernel:
    first, *others = objects = sorted(objects, key=lambda compiled: _stage(compiled) == "Pixel")
    if test.compiler == SLANG:
        _check_for_slang(test, objects)
    files, pending = {}, [compiled.source for compiled in objects]
    pending += test.sections if any(compiled.names_other_files for compiled in objects) else ()
    while pending:
        if (name := pending.pop()) not in files:
            files[name] = Blob(test.section(name).text.encode())
            beside = (posixpath.join(posixpath.dirname(name), found) for found in includes(files[name]))
            pending += [path for path in map(posixpath.normpath, beside) if path in test.sections]
            # A macro may name any section.
            pending += test.sections if COMPUTED_INCLUDE.search(files[name].text) else ()
    entries = [c.entry if c.source == first.source else f"{c.source}:{c.entry}" for c in objects]
    stages = tuple(stage.lower() for stage in map(_stage, objects) if stage in ("Vertex", "Pixel"))
    options = (*first.flags, *(flag for other in others for flag in other.flags if flag not in first.flags))
    return Kernel(
        *("hlsl", first.source, files, tuple(entries), options),
        shader=ShaderOptions(stages=stages, directx=True),
        base=test.path,
        commands=tuple(compiled.arguments for compiled in objects),
    )


def _check_for_slang(test: TestFile, objects: Sequence[Compile]) -> None:
    remedy = "Choose Clang or DXC with --toolchain"
    for compiled in objects:
        where = f"{test.path}:{compiled.line}"
        if compiled.unknown:
            raise Unsupported(
                f"{where}: goldendb cannot give `{' '.join(compiled.unknown)}` to Slang. {remedy}"
            )
        if set(compiled.flags) != set(objects[0].flags):
            raise Unsupported(f"{where}: goldendb cannot give Slang different flags for each stage. {remedy}")


def _resources(pipeline: Node, kernel: Kernel, test: TestFile) -> Resources:
    declared = _by_name(pipeline.get("Buffers"))
    buffers = {name: read_buffer(node.only(BUFFER_KEYS), name) for name, node in declared.items()}
    resources = Resources(
        buffers,
        _by_name(pipeline.get("Samplers")),
        for_vulkan=BACKENDS[test.backend].binds_descriptors,
        for_slang=test.compiler == SLANG,
    )
    directx = pipeline.get("RuntimeSettings").only("DirectX").get("DirectX").only("RootParameters")
    resources.add_root_parameters(directx.get("RootParameters"), kernel.files[kernel.main].text)
    is_early = any("DispatchSize" in node for node in (pipeline, *pipeline.get("Shaders")))
    resources.add_sets(pipeline["DescriptorSets"], is_early)
    return resources


def _by_name(nodes: Node) -> dict[str, Node]:
    found: dict[str, Node] = {}
    for node in nodes:
        if found.setdefault(node["Name"].text(), node) is not node:
            raise node.error(f"{nodes.key} already has an entry named '{node['Name'].value}'")
    return found


def _completed(expectation: OffloadExpectation, pipeline: Node, resources: Resources) -> OffloadExpectation:
    results = tuple(read_result(node, resources) for node in pipeline.get("Results"))
    judged = {name for result in results for name in (result.actual, result.expected)}
    buffers = tuple(
        host.as_printed(resources.outputs.get(name, ()), resources.counters.get(name, ()))
        for name, host in resources.declared.items()
        if expectation.patterns or name in judged
    )
    if expectation.patterns:
        before, after = (_printed_blocks(pipeline, keys) for keys in (_BEFORE_BUFFERS, _AFTER_BUFFERS))
        expectation = replace(expectation, before_buffers=before, after_buffers=after)
    return replace(expectation, buffers=buffers, results=results)


def _printed_blocks(pipeline: Node, keys: str) -> str:
    blocks = {key: pipeline[key] for key in keys.split() if key in pipeline}
    return "\n".join(_printed(blocks))


def _printed(pairs: dict[str, Node]) -> Iterator[str]:
    for key, node in pairs.items():
        if isinstance(node.value, dict):
            yield from (f"{key}:", *(f"  {line}" for line in _printed(node.value)))
        elif isinstance(node.value, str):
            yield f"{key}: ".ljust(17) + node.value
        elif all(isinstance(item.value, str) for item in node):
            yield f"{key}: ".ljust(17) + f"[ {', '.join(item.text() for item in node)} ]"
        else:
            yield f"{key}:"
            for item in node:
                lines = _printed(item.value if isinstance(item.value, dict) else {})
                yield from (("    " if index else "  - ") + line for index, line in enumerate(lines))
