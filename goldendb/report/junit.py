"""A batch as JUnit XML, which CI services display."""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree as xml

import click

from goldendb.compare.verdicts import fails_batch
from goldendb.model.run import Batch, Run
from goldendb.report.rivals import NOTHING_COMPARED, compares_nothing, compile_time
from goldendb.report.summary import UNFINISHED, run_lines, steps_after
from goldendb.report.text import safe

_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(batch: Batch, runs: Sequence[Run], strict: bool = False, threshold: float | None = None) -> bytes:
    """A suite for each target. A test fails exactly where its run fails the batch."""
    root = xml.Element("testsuites", _totals(runs, strict), name="goldendb")
    for target in sorted({run.device.target for run in runs}):
        members = [run for run in runs if run.device.target == target]
        suite = xml.SubElement(root, "testsuite", _totals(members, strict), name=safe(target))
        suite.set("timestamp", batch.started_at.strftime("%Y-%m-%dT%H:%M:%S"))
        suite.set("hostname", safe(batch.host))
        properties = xml.SubElement(suite, "properties")
        device = members[0].device
        for name, value in {"batch": batch.id, "device": device.name, "driver": device.driver}.items():
            xml.SubElement(properties, "property", name=name, value=safe(value))
        suite.extend([_test(batch, run, strict) for run in members])
    problem = "" if batch.finished else UNFINISHED
    if threshold and (mean := compile_time(runs)) and mean.verdict(threshold) == "slower":
        problem = problem or f"the compile time over all cases is {mean.ratio - 1:.1%} longer"
    if runs and compares_nothing(batch, runs) and not any(fails_batch(run, strict) for run in runs):
        problem = problem or NOTHING_COMPARED
    if problem:
        suite = xml.SubElement(
            root, "testsuite", name="goldendb", tests="1", failures="0", errors="1", skipped="0"
        )
        xml.SubElement(
            xml.SubElement(suite, "testcase", classname="goldendb", name="batch"), "error", message=problem
        )
        for count in ("tests", "errors"):
            root.set(count, str(int(root.attrib[count]) + 1))
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True))


def _outcome(run: Run, strict: bool) -> str | None:
    if fails_batch(run, strict):
        return "error" if run.verdict in ("error", "crash", "timeout") else "failure"
    return "skipped" if run.verdict in ("skip", "xfail") else None


def _totals(runs: Sequence[Run], strict: bool) -> dict[str, str]:
    outcomes = Counter(_outcome(run, strict) for run in runs)
    counts = {attribute: str(outcomes[tag]) for tag, attribute in _COUNTS.items()}
    return {"tests": str(len(runs)), **counts, "time": f"{sum(r.median_seconds() or 0 for r in runs):.6f}"}


def _test(batch: Batch, run: Run, strict: bool) -> xml.Element:
    names = {"classname": safe(run.device.target), "name": safe(run.name), "file": safe(run.path)}
    test = xml.Element("testcase", names, time=f"{run.median_seconds() or 0:.6f}")
    text = click.unstyle("\n".join([*run_lines(run), *steps_after(batch, [run])]))
    if outcome := _outcome(run, strict):
        message = safe(f"{run.label}: {run.why}").splitlines()[0]
        xml.SubElement(test, outcome, message=message, type=run.label).text = text
    elif run.findings:
        xml.SubElement(test, "system-out").text = text
    return test
