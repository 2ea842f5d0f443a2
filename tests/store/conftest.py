import os
import secrets
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from goldendb.runner.project import Project, Settings
from goldendb.store import Store
from goldendb.store.engine import connect


@pytest.fixture(scope="session")
def postgres():
    if not (url := os.environ.get("GOLDENDB_TEST_POSTGRES")):
        pytest.skip('no PostgreSQL server. Start one with: eval "$(scripts/start-postgres)"')
    engine = connect(url, create=False)
    yield url, engine
    engine.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def new_url(request, tmp_path):
    """Gives the location of another empty database at each call."""
    if request.param == "sqlite":
        yield lambda: str(tmp_path / f"{secrets.token_hex(4)}.db")
        return
    url, engine = request.getfixturevalue("postgres")
    schemas = []

    def in_new_schema():
        schemas.append(f"test_{secrets.token_hex(8)}")
        with engine.begin() as connection:
            connection.execute(sa.schema.CreateSchema(schemas[-1]))
        located = sa.make_url(url).update_query_dict({"options": f"-csearch_path={schemas[-1]}"})
        return located.render_as_string(hide_password=False)

    yield in_new_schema
    with engine.begin() as connection:
        for name in schemas:
            connection.execute(sa.schema.DropSchema(name, cascade=True))


@pytest.fixture
def engine_url(new_url):
    return new_url()


@pytest.fixture
def new_store(new_url):
    with ExitStack() as stack:
        yield lambda location=None: stack.enter_context(closing(Store(location or new_url(), create=True)))


@pytest.fixture
def store(new_store, engine_url):
    return new_store(engine_url)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A project whose goldens are in the database."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, Settings())


@pytest.fixture(params=[None, "goldens"], ids=["log", "folder"])
def either_home(request, home):
    return Project(home.root, Settings(goldens=request.param))
