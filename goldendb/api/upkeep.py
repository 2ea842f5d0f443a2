"""Looks after a database and its goldens."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import timedelta

from goldendb.api.session import Location, Session, open_session
from goldendb.goldens.orphans import orphans
from goldendb.model.run import Approval, now
from goldendb.store import Store
from goldendb.store.check import Checked
from goldendb.store.check import check as check_store
from goldendb.store.gc import Collected, collect
from goldendb.store.merge import Merged


def merge(sources: Sequence[str], location: Location) -> Iterator[tuple[str, Merged]]:
    """Copies each database in turn, and gives its name with what it added."""
    for source in sources:  # so that a mistyped name changes nothing
        Store(source).close()
    with open_session(location, create=True) as session:
        for source in sources:
            with closing(Store(source)) as other:
                yield other.name, session.goldens.merge(other)


def prune(session: Session, delete: bool) -> list[Approval]:
    goldens = session.goldens
    gone = orphans(goldens)
    if delete and gone:
        goldens.remove({(entry.name, entry.target) for entry in gone})
    return gone


def gc(session: Session, days: int, dry_run: bool) -> Collected:
    return collect(session.store, now() - timedelta(days=days), dry_run)


def check(session: Session) -> Checked:
    found, records = check_store(session.store), session.goldens.check()
    found.records = len(records)
    found.problems += filter(None, records)
    return found
