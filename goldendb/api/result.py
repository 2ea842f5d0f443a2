"""The Python interface to stored runs."""

import html
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import click

from goldendb.api import decisions
from goldendb.api.session import Session
from goldendb.compare.verdicts import fails_batch
from goldendb.model.dtypes import Array, describe
from goldendb.model.outcome import Output, Verdict
from goldendb.model.run import Run, short
from goldendb.model.text import FEW, listed
from goldendb.report import summary
from goldendb.report.differences import diff_lines
from goldendb.report.text import duration


class Result:
    """A stored run. Its truth value is `passed`, so `assert result` checks it."""

    def __init__(self, session: Session, run: Run) -> None:
        self._session, self._run = session, run.without_payloads()

    @property
    def id(self) -> str:
        """The run's full id."""
        return self._run.id

    @property
    def case(self) -> str:
        """The name of the run's case."""
        return self._run.name

    @property
    def target(self) -> str:
        """The backend and architecture that it ran on, such as `cuda/sm_90`."""
        return self._run.device.target

    @property
    def verdict(self) -> Verdict:
        """The run's verdict, such as `pass`, `new` or `diff`."""
        return self._run.verdict

    @property
    def reason(self) -> str:
        """The reason for the verdict or for a change in speed, which may be empty."""
        return self._run.why

    @property
    def expectation(self) -> Literal["met", "unmet", "none"]:
        """Whether the outputs met the case's own expected values, or `none` if there were none to check."""
        return self._run.expectation

    @property
    def seconds(self) -> float | None:
        """The median time of a launch, or None if the run was not timed."""
        return self._run.median_seconds()

    @property
    def speed(self) -> Literal["same", "slower", "faster", "unsure"] | None:
        """How the run's speed compares with its baseline's, or None if it was not compared."""
        return self._run.speed.verdict if self._run.speed else None

    @property
    def passed(self) -> bool:
        """Whether the verdict is `pass` or `xfail` and the run is not slower. `new` and `skip` do not count."""
        return self.verdict != "skip" and not fails_batch(self._run, strict=True)

    @property
    def outputs(self) -> Mapping[str, Array]:
        """The output arrays by name. Each access returns a copy."""
        return _Outputs(self._loaded())

    @property
    def log(self) -> str:
        """The text that the kernel printed."""
        return self._loaded().log

    def diff(self, rows: int = 8) -> str:
        """Returns the text that `goldendb diff` prints, or an empty string if there is nothing to compare."""
        run = self._loaded()
        if run.outputs is None:
            return ""
        golden = self._session.run(run.golden) if run.golden else None
        return unstyled(diff_lines(run, golden if golden and golden.outputs is not None else None, rows))

    def approve(
        self, why: str = "", *, force: bool = False, scope: Literal["target", "backend", "any"] = "target"
    ) -> None:
        """Makes this run the golden of its case, as `Database.approve` does."""
        approve_and_warn(self._session, [self.id], why, force, scope)

    def _loaded(self) -> Run:
        return self._session.run(self.id)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return unstyled(summary.run_lines(self._run))

    def _repr_html_(self) -> str:
        outputs = ", ".join(f"{o.name}: {describe(o.dtype, o.shape)}" for o in self._loaded().outputs or ())
        diff = self.diff() if self._run.differences or self._run.failed_checks else ""
        details = "\n\n".join(filter(None, (outputs, diff)))
        return _html_table([self]) + (f"<pre>{html.escape(details)}</pre>" if details else "")


class Results(tuple[Result, ...]):
    """A tuple of the results of several cases, ordered by name. It is true if none failed and not all were skipped."""

    _has_passed: bool | None = None  # as the batch that made it was judged

    def __bool__(self) -> bool:
        ran = [result for result in self if result.verdict != "skip"]
        return bool(ran) and all(ran) if self._has_passed is None else self._has_passed

    def __repr__(self) -> str:
        return unstyled([*map(repr, self), summary.totals([result._run for result in self])])

    def _repr_html_(self) -> str:
        return _html_table(self)


class _Outputs(Mapping[str, Array]):
    def __init__(self, run: Run) -> None:
        self._run = run
        self._by_name: dict[str, Output] = {output.name: output for output in run.outputs or ()}

    def __getitem__(self, name: str) -> Array:
        if name not in self._by_name:
            others = (
                f"only {listed(self, FEW, str(name))}"
                if self._by_name
                else f"nor any other: {self._run.reason}"
            )
            raise KeyError(f"this run ({self._run.verdict}) has no output {name!r}, {others}")
        return self._by_name[name].array.copy()

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        return repr(dict(self))


def approve_and_warn(session: Session, run_ids: Sequence[str], why: str, force: bool, scope: str) -> None:
    for caution in decisions.approve(session, decisions.by_ids(session, run_ids), why, force, scope).cautions:
        warnings.warn(f"this golden is a weak test: {caution}", stacklevel=3)


def unstyled(lines: Iterable[str]) -> str:
    return "\n".join(click.unstyle(line).rstrip() for line in lines)


def _html_table(results: Iterable[Result]) -> str:
    def row(tag: str, cells: Iterable[str], colour: str = "inherit") -> str:
        style = f"text-align:left;white-space:pre-wrap;color:{colour}"
        return "<tr>" + "".join(f'<{tag} style="{style}">{html.escape(c)}</{tag}>' for c in cells) + "</tr>"

    rows = [row("th", ("verdict", "run", "case", "target", "time", "reason"))]
    for r in results:
        cells = r._run.label, short(r.id), r.case, r.target, duration(r.seconds), r.reason
        rows.append(row("td", cells, "inherit" if r or r.verdict in ("new", "skip") else "#d1242f"))
    return f"<table>{''.join(rows)}</table>"
