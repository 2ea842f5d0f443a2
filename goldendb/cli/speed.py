"""The commands about speed."""

from typing import Any

import click

from goldendb.cli.common import BACKEND, backend_filter_option, db_option, opened, say
from goldendb.report.text import duration, moment, safe, table


@click.command()
@click.argument("case", required=False)
@backend_filter_option
@db_option
def trends(db: str | None, **options: str | None) -> None:
    """List sudden and gradual changes in run times and compile times.

    CASE is a case's name, its file, or part of a name. Without it, all cases are examined.
    """
    from goldendb.api import history
    from goldendb.model.run import short

    filters: Any = {key: value for key, value in options.items() if value}
    with opened(db) as session:
        found = history.frame(session, "trends", filters, checked=True)
    if found.empty:
        click.echo("No steps or drifts. A series needs six runs or more to show one.")
    for _, changes in found.fillna({"git_commit": "", "only_with": ""}).groupby(
        ["case", "target", "device", "metric", "method", "only_with"]
    ):
        first = changes.iloc[0]
        where = f"{first.device} ({first.method})" + f" with {first.only_with}" * bool(first.only_with)
        click.echo(safe(f"{first['case']}  {first.metric} on {where}  {first.sparkline}"))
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
@click.option(
    "--backend",
    type=BACKEND,
    help="Measure this backend. [default: cuda if there is an NVIDIA GPU, else cpu]",
)
@click.option(
    "--trials",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    help="Compare each kernel with itself this many times, to count false alarms.",
)
@db_option
def calibrate(backend: str | None, trials: int, db: str | None) -> None:
    """Measure how reliably this machine can detect a slowdown.

    For kernels of several durations, this reports the timing noise, the number of false alarms and the
    smallest slowdown that was detected.
    """
    from goldendb.api.calibration import calibrating
    from goldendb.report.summary import device_line

    with calibrating(backend) as calibration:
        click.echo(f"{device_line(calibration.device)}; threshold {calibration.threshold:g}%")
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
