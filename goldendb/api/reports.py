"""The DataFrames, by name."""

from typing import get_args

import pandas as pd

from goldendb.api.database import Filters, require_cases, to_filter
from goldendb.model.errors import UsageError
from goldendb.model.outcome import Verdict
from goldendb.project import Project
from goldendb.report import frames
from goldendb.report.trends import trends
from goldendb.store import Store


def report_frame(store: Store, project: Project, name: str, filters: Filters) -> pd.DataFrame:
    """A filter that can match nothing is taken for a typing mistake."""
    if case := filters.get("case"):
        require_cases(store, project, case)
    wanted = to_filter(store, project, filters)
    if unknown := set(wanted.verdicts or ()) - set(get_args(Verdict)):
        raise UsageError(
            f"there is no verdict {unknown.pop()!r}. Choose from: {', '.join(get_args(Verdict))}"
        )
    makers = {
        "runs": frames.runs,
        "timings": frames.timings,
        "diffs": frames.diffs,
        "trends": trends,
        "triage": frames.triage,
        "flakiness": frames.flakiness,
    }
    return makers[name](store, wanted)
