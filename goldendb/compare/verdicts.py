"""From a run's findings to its one verdict."""

from collections.abc import Sequence

from goldendb.model.outcome import MEMORY_CHECKS, Finding, Verdict
from goldendb.model.run import Run

_PRECEDENCE = (
    "skip",
    "error",
    "crash",
    "timeout",
    "fail",
    "flaky",
    "stale",
    "diff",
    "unmet",
    "new",
    "warning",
)
_FAILURES = ("crash", "timeout", "fail", "flaky", "diff")


def _rank(finding: Finding) -> int:
    is_unmet = finding.verdict == "fail" and finding.check not in MEMORY_CHECKS
    return _PRECEDENCE.index("unmet" if is_unmet else finding.verdict)


def in_order(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=_rank))


def decide(
    findings: Sequence[Finding],
    xfail: str | None = None,
    may_not_build: bool = False,
    remedy: str = "Remove the declaration",
) -> tuple[Verdict, str]:
    """The verdict and its reason. `xfail` is why the case is declared to fail.

    It never covers a stale golden, and covers a case that does not build only with `may_not_build`.
    `remedy` says how to take it back.
    """
    remaining = [finding for finding in in_order(findings) if finding.verdict != "warning"]
    if xfail is not None:
        covered = [
            f
            for f in remaining
            if f.verdict in _FAILURES or (may_not_build and (f.verdict, f.check) == ("error", "setup"))
        ]
        remaining = [finding for finding in remaining if finding not in covered and finding.verdict != "new"]
        if not remaining and covered:
            return "xfail", f"{xfail}: {covered[0].message}"
        if not remaining:
            return "xpass", f"it is expected to fail ({xfail}), but no longer does. {remedy}"
    if not remaining:
        return "pass", ""
    first = remaining[0]
    assert first.verdict != "warning"
    return first.verdict, first.message


def fails_batch(run: Run, strict: bool) -> bool:
    return bool(run.slowdown) or (strict if run.verdict == "new" else run.needs_attention)
