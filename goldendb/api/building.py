"""`goldendb build`: compiles and binds cases, and keeps nothing but their builds."""

import json
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from goldendb.api.batches import wanted_cases
from goldendb.api.files import write_file
from goldendb.api.request import Request
from goldendb.api.session import Session
from goldendb.model.run import new_id
from goldendb.pool.machine import Machine
from goldendb.pool.steps import Steps, drive
from goldendb.report.builds import as_json
from goldendb.runner.building import Binder, Bound, device_for
from goldendb.runner.cache import Builder
from goldendb.runner.finder import CaseFinder, RunOptions
from goldendb.runner.selection import find_files
from goldendb.runner.toolchains import backends_for, names_of


def build_cases(
    session: Session,
    request: Request,
    targets: Sequence[str],
    finished: Callable[[Bound], None],
    notes: list[str],
) -> list[Bound]:
    """By name. `notes` gets warnings that are about no single case."""
    request.check(project := session.project)
    files, (toolchain, _) = find_files(request.paths, project.root), request.toolchains(project)
    goldens, results = session.goldens, []
    with Machine(request.jobs or project.settings.jobs) as machine:
        devices = list(dict.fromkeys(device_for(target, machine) for target in targets))
        backends = backends_for([device.backend for device in devices], project, [toolchain])
        names_of(machine, toolchain, None, backends)  # which refuses one that does not start
        options = RunOptions(backends, wanted_cases(session, request, notes), toolchain=toolchain)
        finder = CaseFinder(project, options, devices, baselines=goldens)
        finder.require_variants(files)
        builder = Builder(machine, session.store, request.rebuild)
        binder = Binder(
            machine,
            builder,
            new_id(),
            project.settings.timeout,
            project.tree,
            baselines=goldens,
            toolchain=toolchain,
        )

        def jobs() -> Generator[Steps[Bound], None, None]:
            for of_file in finder.cases(files, machine.jobs):
                yield from (binder.bound(*pair, goldens) for placed in of_file for pair in placed)

        with closing(jobs()) as pending:
            for bound in filter(None, drive(pending, 2 * machine.jobs)):
                results.append(bound)
                finished(bound)
    if not results:
        raise request.no_case()
    results.sort(key=lambda bound: (bound.name, bound.target))
    if request.json:
        write_file(Path(request.json), json.dumps(as_json(results), indent=1).encode() + b"\n")
    return results
