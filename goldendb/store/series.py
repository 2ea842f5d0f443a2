"""The timings that trends are drawn from."""

from goldendb.store.schema import batches, timings
from goldendb.store.tables import TIMINGS

SERIES = TIMINGS.with_only_columns(*(c for c in TIMINGS.selected_columns if c.name != "samples")).where(
    # Runs of old revisions and replays happen today, but are not today's code.
    batches.c.command.not_in(["against", "replay"]),
    ~timings.c.metric.startswith("rematch"),
)
