"""Fixtures that give empty databases, on each engine."""

import os
import secrets
import shutil
from contextlib import ExitStack, closing, suppress

import pytest
import sqlalchemy as sa

from goldendb.model.errors import StoreError
from goldendb.store import Store, schema
from goldendb.store.engine import connect


class Schemas:
    """Databases on the server. Emptying one for the next test is much quicker than migrating a new one."""

    def __init__(self, url):
        self.url, self.made, self.free = sa.make_url(url), [], []
        self.engine = connect(url, create=False)

    def take(self):
        if self.free:
            return self.free.pop()
        self.made.append(name := f"test_{secrets.token_hex(8)}")
        with self.engine.begin() as connection:
            connection.execute(sa.schema.CreateSchema(name))
        located = self.url.update_query_dict({"options": f"-csearch_path={name}"})
        return located.render_as_string(hide_password=False)

    def give_back(self, location):
        # Unless the test has spoiled it.
        with suppress(StoreError), closing(Store(location)) as store, store.writing() as connection:
            for table in reversed(schema.metadata.sorted_tables):
                connection.execute(table.delete())
            self.free.append(location)

    def close(self):
        for name in self.made:
            with self.engine.begin() as connection:
                connection.execute(sa.schema.DropSchema(name, cascade=True))
        self.engine.dispose()


@pytest.fixture(scope="session")
def postgres():
    if not (url := os.environ.get("GOLDENDB_TEST_POSTGRES")):
        pytest.skip('no PostgreSQL server. Start one with: eval "$(scripts/start-postgres)"')
    with closing(Schemas(url)) as schemas:
        yield schemas


@pytest.fixture(scope="session")
def empty_file(tmp_path_factory):
    Store(path := tmp_path_factory.mktemp("empty") / "empty.db", create=True).close()
    return path


@pytest.fixture(params=["sqlite", "postgresql"])
def new_url(request, tmp_path, empty_file):
    """Gives the location of another empty database at each call."""
    with ExitStack() as stack:

        def new():
            if request.param == "sqlite":
                return str(shutil.copy(empty_file, tmp_path / f"{secrets.token_hex(4)}.db"))
            stack.callback(server.give_back, location := server.take())
            return location

        server = request.param == "postgresql" and request.getfixturevalue("postgres")
        yield new


@pytest.fixture
def engine_url(new_url):
    return new_url()
