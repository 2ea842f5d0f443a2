"""The cases that `run --last-failed` runs."""

from goldendb.compare.verdicts import fails_batch
from goldendb.store import Store, history


def last_failed(store: Store, strict: bool = False) -> set[str]:
    """The names of the cases whose latest run on some target failed, and has not been approved or rejected.

    A case stays here until it runs again, so running a few cases in between loses none. A file that could not be
    read is named by its path, which stands for all its variants.
    """
    latest = history.latest_runs(store)
    read_at = {row.path: row.finished_at for row in sorted(latest, key=lambda row: row.finished_at)}
    return {
        row.name
        for row in latest
        if fails_batch(row.verdict, row.speed, strict)
        and not row.decided
        and not (row.name == row.path and row.kernel_hash is None and read_at[row.path] != row.finished_at)
    }
