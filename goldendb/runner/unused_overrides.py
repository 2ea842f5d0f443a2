"""Warns of the overrides and expected failures that cover nothing, as a slip of the pen would."""

from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from goldendb.formats import SUFFIXES, read_cases
from goldendb.formats.context import ReadContext
from goldendb.formats.overrides import covers, matches_a_file
from goldendb.model.case import Case, Unrunnable
from goldendb.model.overrides import Override, matches
from goldendb.model.run import Run
from goldendb.model.text import FEW, listed
from goldendb.project import Project
from goldendb.runner.finder import RunOptions


def unused_overrides(project: Project, options: RunOptions, runs: Sequence[Run]) -> Iterator[str]:
    """Whether a variant or a TEST line exists is told only for the files and the backends that ran."""
    contexts = [options.context(project, device) for device in dict.fromkeys(run.device for run in runs)]
    ran = {(run.path, run.name[len(run.path) + 1 : -1]) for run in runs}
    paths = {path for path, _ in ran}

    @cache
    def cases_in(path: str) -> list[tuple[Case | Unrunnable, ReadContext]]:
        return [(case, c) for c in contexts for case in read_cases(c.root / path, c)]

    def misses_its_file(override: Override, path: str) -> bool:
        cases = [
            (case, c)
            for case, c in cases_in(path)
            if c.device.backend in (override.backends or [c.device.backend])
        ]
        # A file that was skipped whole, or could not be read, does not tell its variants.
        is_known = any(isinstance(case, Case) or case.variant for case, _ in cases)
        return is_known and not any(covers(override, case, context) for case, context in cases)

    no_file, no_case = [], []
    for override in (*options.expected_failures, *project.overrides) if runs else ():
        for pattern in override.patterns:
            label, file = f"{pattern} ({override.origin})", pattern.partition("[")[0]
            if file in paths:
                alone = replace(override, patterns=(pattern,), toolchains=())
                no_case += [label] * misses_its_file(alone, file)
            elif not any(matches(pattern, *case) for case in ran):
                no_file += [label] * (not matches_a_file(pattern, project.root, SUFFIXES))
    if no_file:
        yield f"warning: no file matches {listed(no_file, FEW)}. Paths are relative to the project's root"
    if no_case:
        yield f"warning: the file ran, but none of its cases matches {listed(no_case, FEW)}"
