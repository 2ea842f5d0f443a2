"""Gives a case, with its history and approvals, another name."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from goldendb.model.run import new_id, now
from goldendb.store import Store
from goldendb.store.schema import approvals, cases, renames, runs
from goldendb.store.writer import existing_ids


def case_paths(store: Store) -> dict[str, str]:
    """Each case's file, by the case's name."""
    with store.reading() as connection:
        return {row.name: row.path for row in connection.execute(cases.select())}


def rename(store: Store, moves: Sequence[tuple[str, str, str]], who: str) -> None:
    """Each move is an old name, a new name and a new path."""
    with store.writing() as connection:
        for old_name, name, path in moves:
            row = {"uid": new_id(), "at": now(), "who": who, "old_name": old_name, "name": name, "path": path}
            apply_rename(connection, row)


def apply_rename(connection: sa.Connection, row: dict[str, Any]) -> None:
    """Where the new name has run already, the two histories become one."""
    connection.execute(renames.insert(), row)
    ids = existing_ids(connection, cases.c.name, [row["old_name"], row["name"]])
    old, new = ids.get(row["old_name"]), ids.get(row["name"])
    if old is None:
        return
    if new is None:
        connection.execute(cases.update().where(cases.c.id == old).values(name=row["name"], path=row["path"]))
        return
    for table in (runs, approvals):
        connection.execute(table.update().where(table.c.case_id == old).values(case_id=new))
    connection.execute(cases.delete().where(cases.c.id == old))
