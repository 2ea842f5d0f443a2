"""The commands about speed."""

import click

from goldendb.cli.common import BACKEND, db_option, opened, say
from goldendb.report.text import duration, moment, safe, table


@click.command()
@click.argument("case", required=False)
@click.option("--backend", type=BACKEND)
@db_option
def trends(case: str | None, backend: str | None, db: str | None) -> None:
    """List the steps and slow drifts in run times and compile times."""
    from goldendb.api.database import require_cases
    from goldendb.model.run import short
    from goldendb.report.trends import trends as find_trends
    from goldendb.store.tables import Filter

    with opened(db) as (store, project):
        found = find_trends(
            store, Filter(names=require_cases(store, project, case) if case else None, backend=backend)
        )
    if found.empty:
        click.echo("No steps or drifts. A series needs six runs or more to show one.")
    for _, changes in found.fillna({"git_commit": ""}).groupby(
        ["case", "target", "device", "metric", "method"]
    ):
        first = changes.iloc[0]
        click.echo(
            safe(f"{first['case']}  {first.metric} on {first.device} ({first.method})  {first.sparkline}")
        )
        rows = [
            (
                c["kind"],
                f"{c['change']:+.1%}",
                duration(c["before"]),
                duration(c["after"]),
                short(c["run"]),
                moment(c["time"].to_pydatetime()),
                short(c["git_commit"]),
                c["cause"],
            )
            for c in changes.to_dict("records")
        ]
        say(
            table(("", "change", "from", "to", "first run", "when", "commit", "what changed"), rows, indent=2)
        )


@click.command()
@click.option("--backend", type=BACKEND, help="[default: cuda with a GPU, else cpu]")
@click.option(
    "--trials",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="Rematches of equal code, for each size.",
)
@db_option
def calibrate(backend: str | None, trials: int, db: str | None) -> None:
    """Measure this machine's noise, false alarms and smallest detectable slowdown."""
    from goldendb.api.calibration import Calibration
    from goldendb.pool.machine import Machine, chosen_backends
    from goldendb.project import find_project
    from goldendb.report.summary import device_line

    project = find_project()
    threshold = project.settings.slowdown_percent
    with Machine(1) as machine:
        calibration = Calibration(
            machine, chosen_backends([backend] if backend else [], project)[0], threshold
        )
        click.echo(f"{device_line(calibration.device)}; threshold {threshold:g}%")
        click.echo(f"{'kernel':>8}  noise  {'false alarms':>14}  {'unsure':>10}  smallest slowdown found")
        is_gpu = "hardware-device" in calibration.device.features
        for seconds in (5e-6, 5e-5, 1e-3) if is_gpu else (1e-3, 5e-3):
            workload = calibration.workload(seconds)
            verdicts = calibration.verdicts(workload, 0, trials)
            smallest = calibration.smallest_found(workload, max(trials // 4, 3))
            alarms, unsure = (
                f"{n} of {trials}" for n in (verdicts["slower"] + verdicts["faster"], verdicts["unsure"])
            )
            found = "none up to twice the work" if smallest is None else f"{smallest:g}%"
            click.echo(
                f"{duration(workload.seconds):>8}  {workload.noise:5.1%}  {alarms:>14}  {unsure:>10}  {found}"
            )
