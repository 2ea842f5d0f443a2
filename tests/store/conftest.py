from contextlib import ExitStack, closing

import pytest

from goldendb.runner.project import Project, Settings
from goldendb.store import Store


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
