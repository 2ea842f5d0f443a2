"""Sets up a bisection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from goldendb.api.request import Request
from goldendb.api.session import Session
from goldendb.formats import read_cases
from goldendb.model.case import Case
from goldendb.model.errors import UsageError
from goldendb.model.run import Run
from goldendb.model.text import listed
from goldendb.pool.machine import Machine, chosen_backends
from goldendb.runner.cache import Builder
from goldendb.runner.evaluation import Evaluator
from goldendb.runner.finder import RunOptions, open_devices
from goldendb.runner.selection import find_files
from goldendb.runner.toolchains import backends_for, names_of
from goldendb.search.bisection import Bisection, Culprit, Side
from goldendb.search.suspects import Commits, Suspects, Toolchains


@dataclass(frozen=True)
class Range:
    toolchains: Sequence[str]  # with `good`, at most one, which builds every commit
    good: str | None
    bad: str | None

    def check(self) -> None:
        if self.good and len(self.toolchains) > 1:
            raise UsageError("bisect either commits or toolchains. With --good, name at most one toolchain")
        if not self.good and (self.bad or len(self.toolchains) < 2):
            raise UsageError(
                "give --good REV to search commits, or at least two --toolchain options, oldest first"
            )
        if len(set(self.toolchains)) < len(self.toolchains):
            raise UsageError("a toolchain is named twice")


def bisect(
    session: Session, request: Request, among: Range, tell: Callable[[Side, str, Run], None]
) -> Culprit:
    """The request has one path, which names one case."""
    among.check()
    request.check(project := session.project)
    specs = {text: project.toolchain(text) for text in among.toolchains}
    backend = chosen_backends(backends_for(request.backends, project, list(specs.values())), project)[0]
    files = find_files(request.paths, project.root)
    if len(files) != 1:
        raise UsageError(f"{request.paths[0]} holds {len(files)} files of cases. Name one case")
    (file,) = files
    with Machine(1) as machine:
        (device,), missing = open_devices(machine, RunOptions([backend]), project)
        if missing:
            raise UsageError(f"{backend} has no device: {missing[backend]}")
        newest = next(reversed(specs.values()), None)
        context = project.context(device, request.ignore_conditions, newest)
        path, cases = context.relative(file.path), read_cases(file.path, context)
        runnable = [case for case in cases if isinstance(case, Case)]
        variants = sorted(file.variants) or [case.variant for case in runnable or cases]
        if len(variants) != 1 and "" not in variants:
            names = listed([f"{path}[{variant}]" for variant in variants])
            raise UsageError(f"{path} has {len(variants)} cases. Name one" + f": {names}" * bool(names))
        suspects: Suspects = Toolchains(machine, file.path, context, specs)
        if among.good:
            suspects = Commits.of(project, file.path, context, among.good, among.bad or "HEAD")
            names_of(machine, newest, None, [backend])
        batch = project.new_batch("bisect")
        evaluator = Evaluator(
            *(
                machine,
                Builder(machine, session.store),
                batch.id,
                request.timeout or project.settings.timeout,
            ),
            tree=project.tree,
            launches=max(request.repeat, 2),
            timed=request.timing,
            slowdown_percent=project.settings.slowdown_percent,
            sanitize=request.sanitizing(project),
        )
        return Bisection(evaluator, batch, device, suspects, path, min(variants), tell).culprit()
