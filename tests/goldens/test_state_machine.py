"""Random days of work, with real runs and a real git, against a small model of what a user expects.

For a long search: GOLDENDB_TEST_SEQUENCES=1000 pytest tests/goldens/test_state_machine.py
"""

import contextlib
import os
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from support import Project

import goldendb

SEQUENCES = int(os.environ.get("GOLDENDB_TEST_SEQUENCES", 4))
NAMES = [f"{letter}.case.toml" for letter in "abc"]
VALUES = range(3)
KERNEL = "__global__ void k(int* y) { y[threadIdx.x] = threadIdx.x + V; }"
CASE = """
    source = "k.cu"
    entry = "k"
    options = ["-DV={}"]
    slowdown_percent = 1e6
    grid = [1]
    block = [4]
    [args]
    y = {{ dtype = "int32", shape = [4], access = "out" }}
"""
names, values, picks = st.sampled_from(NAMES), st.sampled_from(VALUES), st.integers(0, 5)
serials = count()


@dataclass(eq=False)
class Run:
    id: str
    name: str
    value: int
    met: "Record"
    was_decided: bool = False
    is_dropped: bool = False

    @property
    def verdict(self):
        golden, known = self.met.golden, self.met.known
        if known and known.value == self.value:
            return "xfail"
        if golden and golden.value == self.value:
            return "xpass" if known else "pass"
        return "diff" if golden or known else "new"


@dataclass(frozen=True)
class Record:
    golden: Run | None = None
    known: Run | None = None
    serial: int = -1  # of the decision that made it

    def state_of(self, run):
        if run in (self.golden, self.known):
            return "rejected" if run is self.known else "approved"
        return "undecided" if (run.met.golden, run.met.known) == (self.golden, self.known) else "outdated"


NOTHING = Record()


@dataclass
class Decision:
    before: dict
    after: dict
    move: tuple = ()  # the old name, the new one, and the runs that moved
    only_on: str | None = None  # the branch where it can be undone


@dataclass
class Tree:
    files: dict = field(default_factory=dict)  # each case's value
    goldens: dict = field(default_factory=dict)

    def copy(self):
        return Tree(dict(self.files), dict(self.goldens))


class Day(RuleBasedStateMachine):
    def __init__(self, template, in_folder):
        super().__init__()
        self.stack, self.in_folder, self.template = contextlib.ExitStack(), in_folder, template
        self.scratch = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.project = Project(shutil.copytree(template.root, self.scratch / "project"))
        self.project.write(
            "goldendb.toml",
            'jobs = 1\nbackends = ["cpu"]\nsanitize = false\n' + 'goldens = "goldens"' * in_folder,
        )
        self.stack.enter_context(contextlib.chdir(self.project.root))
        self.db = self.stack.enter_context(goldendb.open())
        self.tree, self.commits, self.branch = Tree(), {}, "main"
        self.runs, self.whole_batch, self.batch_branch, self.decisions = [], [], None, []
        self.moved_to = set()

    def teardown(self):
        self.stack.close()

    @property
    def batch(self):
        """A move can give two of its runs one name, and then the later counts."""
        runs = self.whole_batch
        if len({run.name for run in runs}) < len(runs):
            times = self.db.runs().set_index("id")["time"]
            runs = sorted(runs, key=lambda run: times[run.id])
        return list({run.name: run for run in runs}.values())

    def is_elsewhere(self, run):
        """Whether a move has named it after a case that this checkout lacks."""
        return self.in_folder and run.name in self.moved_to - {*self.tree.files, *self.tree.goldens}

    def record(self, name):
        return self.tree.goldens.get(name, NOTHING)

    def state(self, run):
        return self.record(run.name).state_of(run)

    def cli(self, *arguments, refused=False):
        result = self.project.cli(*arguments)
        assert result.status == (2 if refused else 0), result.output
        return result.output

    @initialize(first=values, second=values)
    def start(self, first, second):
        self.edit(NAMES[0], first)
        self.edit(NAMES[1], second)
        self.run_all()
        self.approve_waiting("--new", True)
        self.commit()
        self.project.git("branch", "feature")

    # Editing and running

    @rule(name=names, value=values)
    def edit(self, name, value):
        self.project.write(name, CASE.format(value))
        self.tree.files[name] = value

    @rule(name=names)
    def delete(self, name):
        if name in self.tree.files and len(self.tree.files) > 1:
            os.remove(name)  # noqa: PTH107
            del self.tree.files[name]

    def expect(self, results, wanted, goldens):
        assert [result.case for result in results] == sorted(wanted)
        batch = [Run(r.id, r.case, self.tree.files[r.case], goldens.get(r.case, NOTHING)) for r in results]
        assert [result.verdict for result in results] == [run.verdict for run in batch]
        if batch:
            self.runs, self.whole_batch, self.batch_branch = self.runs + batch, batch, self.branch

    @rule()
    def run_all(self):
        self.expect(self.db.run_all("."), self.tree.files, self.tree.goldens)

    @rule(name=names, value=values)
    def edit_and_run(self, name, value):
        self.edit(name, value)
        self.expect(self.db.run_all(name), [name], self.tree.goldens)

    @rule()
    def run_last_failed(self):
        latest = {run.name: run for run in self.runs}

        def is_fine(run):
            is_red = run.verdict in ("diff", "xpass")
            return self.state(run) in ("approved", "rejected") or (
                self.state(run) == "undecided" and not is_red
            )

        def has_come_back(name):
            has_failed = any(run.name == name and run.verdict in ("diff", "xpass") for run in self.runs)
            return has_failed and latest[name].value != self.tree.files[name]

        wanted = [
            name
            for name in self.tree.files
            if name not in latest or not is_fine(latest[name]) or has_come_back(name)
        ]
        self.expect(self.db.run_all(".", last_failed=True, strict=False), wanted, self.tree.goldens)

    # Deciding

    def decide(self, after, move=(), only_on=None):
        if after or move:
            self.decisions.append(Decision({name: self.record(name) for name in after}, after, move, only_on))
            self.put(after)

    def put(self, records):
        self.tree.goldens = {name: r for name, r in (self.tree.goldens | records).items() if r != NOTHING}

    def approve(self, runs):
        self.decide({run.name: Record(run, None, next(serials)) for run in runs})
        for run in runs:
            run.was_decided = True

    @rule(flag=st.sampled_from(["--all", "--new"]), named=st.booleans())
    def approve_waiting(self, flag, named):
        batch = ["--batch", self.db.runs(batch="latest")["batch"][0]] if named else []

        def is_taken(run):
            is_new = run.verdict == "new"
            is_wanted = is_new or (flag == "--all" and run.verdict == "diff")
            return is_wanted and self.state(run) == "undecided" and not run.is_dropped

        taken = list(filter(is_taken, self.batch))
        is_refused = (self.batch_branch != self.branch and not named) or any(map(self.is_elsewhere, taken))
        self.cli("approve", flag, *batch, refused=is_refused)
        if not is_refused:
            self.approve(taken)

    @rule(pick=picks)
    def approve_by_id(self, pick):
        run = self.runs[-1 - pick % len(self.runs)]
        self.cli("approve", run.id, refused=(is_refused := run.is_dropped or self.is_elsewhere(run)))
        record = self.record(run.name)
        if not is_refused and (record.golden is not run or record.known):
            self.approve([run])

    @rule(pick=picks)
    def reject(self, pick):
        run = self.runs[-1 - pick % len(self.runs)]
        record = self.record(run.name)
        is_refused = run.is_dropped or run.verdict in ("pass", "xpass") or record.golden is run
        is_refused |= self.is_elsewhere(run)
        self.cli("reject", run.id, "-m", "wrong", refused=is_refused)
        if not is_refused and record.known is not run:
            self.decide({run.name: replace(record, known=run, serial=next(serials))})
            run.was_decided = True

    @rule(old=names, new=names, with_file=st.booleans())
    def move(self, old, new, with_file):
        is_known = old in self.tree.goldens or any(run.name == old for run in self.runs)
        is_refused = not is_known or old == new or (old in self.tree.goldens and new in self.tree.goldens)
        self.cli("mv", old, new, refused=is_refused)
        if is_refused:
            return
        runs = [run for run in self.runs if run.name == old]
        self.decide(
            {old: NOTHING, new: self.record(old)} if old in self.tree.goldens else {}, (old, new, runs)
        )
        self.rename(runs, new)
        if with_file and old in self.tree.files:
            Path(old).rename(new)
            self.tree.files[new] = self.tree.files.pop(old)

    def rename(self, runs, name):
        self.moved_to.add(name)
        for run in runs:
            run.name = name

    @rule()
    def prune(self):
        self.cli("prune", "--delete")
        self.decide(
            {name: NOTHING for name in self.tree.goldens if name not in self.tree.files},
            only_on=self.branch if self.in_folder else None,
        )

    @rule()
    def undo(self):
        last = self.decisions[-1] if self.decisions else None
        if last and last.move:
            is_possible = all(self.record(name) == last.after.get(name, NOTHING) for name in last.move[:2])
        elif last:
            present = {name: self.record(name) for name in last.after}
            is_possible = present != last.before and all(
                record in (last.before[name], last.after[name]) for name, record in present.items()
            )
        is_refused = not (last and is_possible and last.only_on in (None, self.branch))
        self.cli("undo", refused=is_refused)
        if not is_refused:
            self.put(self.decisions.pop().before)
            if last.move:
                self.rename(last.move[2], last.move[0])

    # Upkeep

    @rule()
    def gc(self):
        self.cli("gc", "--older-than", "0")
        for run in self.runs:
            run.is_dropped = not run.was_decided

    @rule(name=names, value=values)
    def merge_a_colleagues_approval(self, name, value):
        self.edit(name, value)
        theirs = shutil.copy(self.template.db, self.scratch / f"{next(serials)}.db")
        with goldendb.open(theirs) as db:
            self.expect(results := db.run_all(name), [name], self.tree.goldens if self.in_folder else {})
            results[0].approve()
        assert self.project.cli("merge", theirs).status in (0, 1)
        self.approve(self.batch)

    # Git. The goldens of a folder are a part of the tree, and those of the database are not.

    def commit(self):
        self.project.commit()
        self.commits[self.head("HEAD")] = self.tree.copy()

    def head(self, revision):
        return self.project.git("rev-parse", revision).strip()

    def take(self, tree):
        self.tree = Tree(dict(tree.files), dict(tree.goldens if self.in_folder else self.tree.goldens))

    @property
    def other_branch(self):
        return "feature" if self.branch == "main" else "main"

    @rule()
    def git_checkout(self):
        self.commit()
        self.branch = self.other_branch
        self.project.git("checkout", self.branch)
        self.take(self.commits[self.head("HEAD")])

    @rule()
    def git_discard(self):
        self.project.git("reset", "--hard")
        self.project.git("clean", "-fd")
        self.take(self.commits[self.head("HEAD")])

    @rule()
    def git_merge(self):
        self.commit()
        base = self.project.git("merge-base", "main", "feature").strip()
        trees = [self.commits[commit] for commit in (base, self.head("HEAD"), self.head(self.other_branch))]
        merged = Tree()
        for part in ("files", "goldens") if self.in_folder else ("files",):
            for name in NAMES:
                was, ours, theirs = (getattr(tree, part).get(name) for tree in trees)
                if was not in (ours, theirs) and ours != theirs:
                    return  # a conflict, which test_folder.py covers
                if (chosen := theirs if ours == was else ours) is not None:
                    getattr(merged, part)[name] = chosen
        if merged.files:
            self.project.git("merge", "-s", "resolve", "--no-edit", self.other_branch)
            self.take(merged)
            self.commits[self.head("HEAD")] = self.tree.copy()

    @rule(
        name=names,
        value=values,
        ending=st.sampled_from(["approved", "approved and run", "waiting"]),
        upset=st.sampled_from(["git_discard", "git_checkout", "git_merge", "undo"]),
        reaction=st.sampled_from(["approve", "undo", "run_last_failed"]),
    )
    def lose_track(self, name, value, ending, upset, reaction):
        """The steps that moved wrong goldens come in this order, which chance alone seldom finds."""
        self.edit_and_run(name, value)
        self.approve_by_id(0)
        if ending != "approved":
            self.edit_and_run(name, (value + (ending == "waiting")) % len(VALUES))
        getattr(self, upset)()
        self.approve_waiting("--all", True) if reaction == "approve" else getattr(self, reaction)()

    # Every command sees the same goldens.

    @invariant()
    def the_view_has_the_goldens(self):
        found = self.db.sql("SELECT case_name, run FROM goldens")
        assert dict(found.values) == {name: r.golden.id for name, r in self.tree.goldens.items() if r.golden}

    @invariant()
    def status_and_triage_agree_with_them(self):
        output, triaged = self.cli("status"), self.db.triage().fillna({"decision": "waiting"})
        for run in (run for run in self.batch if run.verdict not in ("pass", "xfail")):
            state = self.state(run) if self.state(run) in ("approved", "rejected") else "waiting"
            assert list(triaged["decision"][triaged["run"] == run.id]) == [state]
            assert (f" {run.id[:10]}  {run.name}" in output) == (state == "waiting")
        if any(self.state(run) == "outdated" for run in self.batch):
            assert "goldens have changed" in output


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """A project whose database has every build, held by approvals that are undone, so that `gc` spares them."""
    project = Project(tmp_path_factory.mktemp("template"))
    project.write("k.cu", KERNEL)
    project.write("seed.case.toml", CASE.format("${v}") + f"[params]\nv = {list(VALUES)}")
    assert project.run().status == 0
    assert project.cli("approve", "--new").status == 0
    assert project.cli("undo").status == 0
    (project.root / "seed.case.toml").unlink()
    project.git("init", "-b", "main")
    return project


@pytest.mark.parametrize("in_folder", [False, True], ids=["log", "folder"])
def test_goldens_move_as_a_user_expects(template, in_folder):
    # Shrinking such slow steps takes many minutes.
    chosen = settings(max_examples=SEQUENCES, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Day(template, in_folder), settings=chosen)
