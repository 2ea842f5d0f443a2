"""The `golden` fixture. Every pytest run imports this file, so it imports nothing of weight until it is used."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from goldendb.model.targets import BACKENDS
from goldendb.model.targets import LANGUAGES as LANGUAGES
from goldendb.model.targets import Target as Target
from goldendb.model.targets import language_of as language_of

if TYPE_CHECKING:
    from goldendb.pytest_plugin.fixture import Golden
    from goldendb.pytest_plugin.suite import Suite


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("goldendb")
    group.addoption(
        "--golden-approve",
        action="store_true",
        help="Approve new and changed results as goldens, in the tests that otherwise pass.",
    )
    group.addoption(
        "--golden-backend",
        choices=list(BACKENDS),
        help="Use this backend for golden.run and golden.time. Default: cuda if there is an NVIDIA GPU, else cpu.",
    )
    group.addoption(
        "--golden-db",
        metavar="PATH_OR_URL",
        help="Use this SQLite file or PostgreSQL URL as the database. "
        "Default: $GOLDENDB_DB, else `db` in goldendb.toml, else .goldendb/golden.db.",
    )


def pytest_configure(config: "pytest.Config") -> None:
    config.pluginmanager.register(Ledger(config), "goldendb-ledger")


def place_of(test: "pytest.Item") -> list[str]:
    """Its file, classes and name. Not pytest's id, which changes with its root directory and with xdist's groups."""
    return [
        str(test.path),
        *(node.name for node in test.listchain() if isinstance(node, pytest.Class)),
        test.name,
    ]


class Ledger:
    """Hears of each test's runs through its report, which is all that comes back from an xdist worker."""

    def __init__(self, config: "pytest.Config") -> None:
        self.config = config
        self.is_worker = hasattr(config, "workerinput")
        self.batch_id: str = getattr(config, "workerinput", {}).get("goldendb_batch") or os.urandom(16).hex()
        self.pending: dict[str, list[str]] = {}  # the ids of the runs that wait for a decision, by test
        self.refuses: dict[str, bool] = {}  # whether a test's last attempt speaks against its runs
        self.refuted: set[str] = set()  # the ids of the runs whose tests failed by themselves
        self.quiet: set[tuple[str, ...]] = set()  # the tests with the fixture that passed or were skipped
        self._lines: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["goldendb_batch"] = self.batch_id

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: "pytest.Item") -> Generator[None, Any, Any]:
        report = yield
        if "golden" in getattr(item, "fixturenames", ()):
            report.goldendb_test = place_of(item)
        return report

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        is_quiet = (report.skipped or (report.passed and report.when == "call")) and not hasattr(
            report, "wasxfail"
        )
        if is_quiet and (test := getattr(report, "goldendb_test", None)):
            self.quiet.add(tuple(test))
        if (runs := getattr(report, "goldendb_pending", None)) is not None:
            self.pending[report.nodeid] = runs
            self.refuses[report.nodeid] = vars(report)["goldendb_refuses"]
            self.refuted.update(runs if vars(report)["goldendb_refutes"] else ())
        elif report.failed:  # as when its xdist worker has died
            self.refuses[report.nodeid] = True

    def pytest_sessionfinish(self, session: "pytest.Session") -> None:
        if self.pending and not self.is_worker:
            from goldendb.pytest_plugin.suite import conclude

            accepted: set[str] = set()
            refused: set[str] = set()
            for test, runs in self.pending.items():
                (refused if self.refuses[test] else accepted).update(runs)
            self._lines = conclude(
                session, self.batch_id, accepted, refused, self.refuted & refused, self.quiet
            )

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("goldendb")
            terminalreporter.write_line("\n".join(self._lines))


@pytest.fixture(scope="session")
def _goldendb_suite(pytestconfig: "pytest.Config") -> Iterator["Suite"]:
    from goldendb.pytest_plugin.fixture import Outcomes
    from goldendb.pytest_plugin.suite import open_suite

    plugins = pytestconfig.pluginmanager
    if not plugins.has_plugin("goldendb-outcomes"):
        plugins.register(Outcomes(), "goldendb-outcomes")
    ledger: Ledger = plugins.get_plugin("goldendb-ledger")  # type: ignore[assignment]
    yield from open_suite(pytestconfig, ledger.batch_id)


@pytest.fixture
def golden(request: "pytest.FixtureRequest", _goldendb_suite: "Suite") -> Iterator["Golden"]:
    """Compares kernels and arrays with their goldens: golden.run(case), golden.check(y=y), golden.time(fn)."""
    from goldendb.pytest_plugin.fixture import GOLDEN, Golden

    fixture = request.node.stash[GOLDEN] = Golden(request.node, _goldendb_suite)
    yield fixture
    fixture._end()
