"""The log and a goldens folder must decide alike."""

import pytest
from fixtures.samples import approve, make_run, reject, saved, standing
from msgspec.structs import replace

from goldendb.goldens import open_goldens
from goldendb.goldens.orphans import lost_goldens, orphans, rename_hints
from goldendb.model.errors import UsageError
from goldendb.model.run import Speed
from goldendb.store import approvals
from goldendb.store.runs import load_run


class Team:
    def __init__(self, store, home):
        self.store, self.home = store, home

    @property
    def goldens(self):
        return open_goldens(self.store, self.home)

    def approve(self, *arguments, scope="target", **options):
        run = saved(self.store, *arguments, **options)
        approve(self.store, self.home, run, why="why", scope=scope)
        return run.id

    def standing(self, target="cuda/sm_90", name="k.case.toml"):
        return standing(self.store, self.home, name, target)

    def golden(self, *arguments, **options):
        golden = self.standing(*arguments, **options).golden
        return golden and golden.run

    def undo(self):
        return [entry.run for entry in self.goldens.undo("").entries]


@pytest.fixture
def team(store, either_home):
    return Team(store, either_home)


def test_the_most_exact_scope_wins(team):
    exact = team.approve(seed=1, target="cuda/sm_80")
    anywhere = team.approve(seed=2, target="cpu/x86_64", scope="any")
    backend = team.approve(seed=3, target="cuda/sm_90", scope="backend")
    targets = ["cuda/sm_80", "cuda/sm_90", "cuda/sm_100", "cpu/aarch64", "vulkan/1-2"]
    assert list(map(team.golden, targets)) == [exact, backend, backend, anywhere, anywhere]
    assert team.standing("vulkan/1-2").speed_on("vulkan") is None
    today = saved(team.store, seed=4).case
    case, build = team.standing("cuda/sm_100").speed.contender(today, "cuda/sm_100")
    assert build is None  # the one for sm_90 would not load
    assert case.kernel.files["k.cu"].text.startswith("// kernel 3")
    assert case.buffers[0].contents.data.data == today.buffers[0].contents.data.data


def test_a_wide_approval_always_serves_its_own_target(team):
    exact = team.approve(seed=1)
    wide = team.approve(seed=2, scope="any")
    assert team.golden() == team.golden("cpu/x86_64") == wide
    team.undo()
    assert (team.golden(), team.golden("cpu/x86_64")) == (exact, None)


def test_each_kind_moves_only_its_own_baseline_and_undo_walks_back(team):
    def roles():
        standing = team.standing()
        return [role and role.run for role in (standing.golden, standing.speed, standing.known_failure)]

    golden = team.approve()
    slower = team.approve(seed=1, verdict="pass", findings=(), golden=golden, speed=Speed("slower", golden))
    wrong = saved(team.store, seed=2, verdict="diff")
    reject(team.store, team.home, wrong)
    assert roles() == [golden, slower, wrong.id]
    fixed = team.approve(seed=3)
    for undone, before in [
        (fixed, [fixed, fixed, None]),
        (wrong.id, [golden, slower, wrong.id]),
        (slower, [golden, slower, None]),
        (golden, [golden, golden, None]),
    ]:
        assert roles() == before
        assert team.undo() == [undone]
    assert roles() == [None, None, None]
    assert len(approvals.log(team.store)) == 8
    with pytest.raises(UsageError, match="no approval to undo"):
        team.undo()


def test_approving_twice_adds_nothing(team):
    run = load_run(team.store, team.approve())
    assert approve(team.store, team.home, run) == []
    assert team.goldens.state(run) == "approved"


def test_awkward_names_keep_apart_and_inside(team):
    names = ["../up.case.toml", "k.case.toml[T=a/b]", "k.case.toml[T=a_b]", "k.case.toml[t=a_b]", "/abs.test"]
    names += ["t.py::test[" + "x" * 400 + "]::y", "k.case.toml[..]", ".git/x.test"]
    runs = [team.approve(name, seed) for seed, name in enumerate(names)]
    assert [team.golden(name=name) for name in names] == runs
    records = [str(path.relative_to(team.home.root)).lower() for path in team.home.root.rglob("golden.json")]
    assert len(set(records)) == len(names) * bool(team.home.settings.goldens)
    assert all(record.startswith("goldens/") and "/." not in record for record in records)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("a/k.case.toml", "b/m.case.toml", "b/m.case.toml[n=1]"),
        ("a", "b/c", "b/c/k.case.toml[n=1]"),
        ("a/k.case.toml", ".", "k.case.toml[n=1]"),
        ("a/k.case.toml[n=1]", "a/k.case.toml[size=1]", "a/k.case.toml[size=1]"),
    ],
)
def test_mv_keeps_goldens_and_history(team, old, new, name):
    first = team.approve("a/k.case.toml[n=1]")
    second = team.approve("a/k.case.toml[n=1]", seed=1)
    bystander = team.approve("ab/k.case.toml[n=1]")
    since = saved(team.store, name)
    assert team.goldens.move(old, new) == {"a/k.case.toml[n=1]": name}
    assert (team.golden(name=name), team.golden(name="a/k.case.toml[n=1]")) == (second, None)
    assert team.golden(name="ab/k.case.toml[n=1]") == bystander
    for run in (load_run(team.store, run_id) for run_id in (first, second, since.id)):
        assert (run.name, run.case.name, run.path) == (name, name, name.partition("[")[0])
    team.undo()
    assert (team.golden(name=name), team.golden(name="a/k.case.toml[n=1]")) == (None, second)
    assert load_run(team.store, since.id).name == name
    team.undo()
    assert team.golden(name="ab/k.case.toml[n=1]") is None
    team.undo()
    assert team.golden(name="a/k.case.toml[n=1]") == first


def test_mv_refuses_what_would_lose_a_golden(team):
    goldens = [team.approve(name) for name in ("a.case.toml", "b.case.toml")]
    for old, new, message in [
        ("a.case.toml", "b.case.toml", "a golden of its own"),
        ("a.case.toml", "a.case.toml", "onto itself"),
        ("a.case.toml", "a.txt", "not the name of a case file"),
        ("c.case.toml", "d.case.toml", "no current or former case"),
    ]:
        with pytest.raises(UsageError, match=message):
            team.goldens.move(old, new)
    assert [team.golden(name=name) for name in ("a.case.toml", "b.case.toml")] == goldens


def test_prune_finds_only_what_is_gone(team):
    files = {
        "k.cu": "__global__ void k() {}",
        "k.case.toml": 'source="k.cu"\nentry="k"\ngrid=[1]\nblock=[1]\nbackends=["vulkan"]\n[params]\nn=[1, 2]\n'
        '[args]\ny = { dtype = "int32", shape = [1], access = "out" }',
        "broken.case.toml": "source = ",
        "test_a.py": "def test(golden): pass",
    }
    for name, text in files.items():
        (team.home.root / name).write_text(text)
    alive = ["k.case.toml[n=1]", "broken.case.toml[n=1]", "test_a.py::test::y", "python::saxpy"]
    gone = ["deleted.case.toml", "k.case.toml[n=3]", "test_b.py::test::y"]
    for name in alive + gone:
        team.approve(name)
    found = orphans(team.goldens)
    assert sorted(case.name for case in found) == gone
    team.goldens.remove({(case.name, case.target) for case in found})
    assert [name for name in alive + gone if team.golden(name=name)] == alive


def test_a_new_case_with_a_vanished_kernel_gets_a_hint(team):
    team.approve("old.case.toml[n=1]", seed=1)
    team.approve("here.case.toml[n=1]", seed=2)
    (team.home.root / "here.case.toml").touch()
    runs = [saved(team.store, f"new {seed}.case.toml[n=1]", seed) for seed in (1, 2, 3)]
    assert "'new 3.case.toml'" in rename_hints(team.goldens, runs[2:])[0]  # by its inputs
    (hint,) = rename_hints(team.goldens, runs)
    assert hint.endswith("goldendb mv old.case.toml 'new 1.case.toml'")


@pytest.mark.parametrize(
    ("name", "source", "is_gone"),
    [
        ("test_old::y", "def test_new(golden): pass", True),
        ("test_old[a::b]::y", "def test_old(golden): pass", False),
        ("test_old::y", "def test_new(golden):\n    test_old = 1", True),
        ("test_old::y", "if True:\n    async def test_old(golden): pass", False),
        ("test_old::y", "from helpers import test_old", False),
        ("test_old::y", "from helpers import *", False),
        ("test_old::y", "test_old = make_test()", False),
        ("test_old::y", "globals()['test_' + 'old'] = print", False),
        ("test_old::y", "from helpers import add_tests\nadd_tests(__name__)", False),
        ("test_old::y", "import helpers\nOPS = [helpers.add(op) for op in 'ab']", False),
        ("TestA::test_old::y", "import helpers\n@helpers.add_tests\nclass TestA: pass", False),
        ("TestA::test_old::y", "class TestA:\n    @expand([1])\n    def test(self): pass", False),
        ("TestA::test_old::y", "class TestA: pass\nTestA.test_old = print", False),
        (
            "test_old::y",
            "import pytest\n@pytest.mark.parametrize('n', range(2))\ndef test(n): helper(n)",
            True,
        ),
        ("test_old::y", "import numpy as np\nX = np.ones(3).sum()", True),
        ("test_old::y", "def test_old(:", False),
        ("TestA::test_old::y", "class TestA:\n    def test_old(self): pass", False),
        ("TestA::test_old::y", "class TestA:\n    def test_new(self): pass", True),
        ("TestA::test_old::y", "class TestB:\n    def test_old(self): pass", True),
        ("TestA::test_old::y", "class TestA(Base): pass", False),
    ],
)
@pytest.mark.parametrize("new_url", ["sqlite"], indirect=True)
def test_prune_finds_a_renamed_test(store, home, name, source, is_gone):
    name = f"test_a.py::{name}"
    approve(store, home, saved(store, name, path=name))
    (home.root / "test_a.py").write_text(source)
    assert [entry.name for entry in orphans(open_goldens(store, home))] == [name] * is_gone


def test_undo_refuses_a_move_onto_a_case_with_other_goldens(team):
    moved, own = team.approve("a.case.toml"), team.approve("b.case.toml", target="cpu/x86_64")
    team.goldens.move("a.case.toml", "b.case.toml")
    with pytest.raises(UsageError, match=r"golden of b\.case\.toml on cpu/x86_64"):
        team.undo()
    assert [team.golden(target, "b.case.toml") for target in ("cuda/sm_90", "cpu/x86_64")] == [moved, own]


def test_mv_does_not_hide_a_wider_golden(team):
    team.approve("a.case.toml")
    team.approve("b.case.toml", scope="any")
    with pytest.raises(UsageError, match="a golden of its own"):
        team.goldens.move("a.case.toml", "b.case.toml")


def test_mv_puts_a_test_file_into_a_folder(team):
    (team.home.root / "unit").mkdir()
    team.approve(name := "test_a.py::test::y", path=name)
    assert team.goldens.move("test_a.py", "unit/") == {name: f"unit/{name}"}


def test_undo_of_a_move_leaves_the_runs_made_since(team):
    team.approve("a.case.toml")
    team.goldens.move("a.case.toml", "b.case.toml")
    since = saved(team.store, "b.case.toml", seed=1)
    team.undo()
    assert load_run(team.store, since.id).name == "b.case.toml"


def slower_than(golden):
    return {"seed": 1, "verdict": "pass", "findings": (), "golden": golden, "speed": Speed("slower", golden)}


def test_a_slower_run_moves_no_shared_golden(team):
    golden = team.approve(scope="any")
    slower = team.approve(scope="any", **slower_than(golden))
    assert team.golden() == golden
    assert team.standing().speed.run == slower


def test_a_slower_run_becomes_the_golden_once_its_own_is_replaced(team):
    good = saved(team.store, **slower_than(team.approve()))
    team.approve(seed=2)
    approve(team.store, team.home, good)
    assert team.golden() == good.id


def spelled(name, *options, **fixed):
    """The fields of a run whose case has these scalar params and compiler options."""
    case = make_run(name).case
    return {
        "name": name,
        "case": replace(case, fixed_params=fixed, kernel=replace(case.kernel, options=options)),
    }


def golden_of(team, fields, **more):
    golden = team.goldens.lookup(make_run(**fields, **more)).golden
    return golden and golden.run


def test_params_decide_which_variant_inherits_whatever_its_options(team):
    golden = team.approve(**spelled("k.case.toml", n="4"))
    assert golden_of(team, spelled("k.case.toml[n=4]", "-DTUNED")) == golden
    assert golden_of(team, spelled("k.case.toml[n=8]")) is None


def test_a_case_has_its_latest_golden_under_any_spelling(team):
    scalar, in_list = spelled("k.case.toml", n="4"), spelled("k.case.toml[n=4]")
    team.approve(**scalar)
    fix = team.approve(seed=1, **in_list)
    team.approve(seed=2, **spelled("k.case.toml[n=8]"))
    assert golden_of(team, scalar) == fix


def test_an_inherited_golden_outranks_a_wider_one(team):
    golden = team.approve(**spelled("k.case.toml", n="4"))
    team.approve(seed=1, target="cpu/x86_64", scope="any", **spelled("k.case.toml[n=4]"))
    assert golden_of(team, spelled("k.case.toml[n=4]")) == golden


def test_a_golden_that_may_be_the_cases_is_named(team):
    team.approve()
    standing = team.goldens.lookup(make_run(**spelled("k.case.toml[n=4]", "-DTUNED")))
    assert standing.golden is None
    assert standing.absence.message.endswith("goldendb mv k.case.toml 'k.case.toml[n=4]'")


def test_mv_does_not_hide_an_inherited_golden(team):
    team.approve(**spelled("b.case.toml", n="4"))
    team.approve("a.case.toml[n=4]")
    with pytest.raises(UsageError, match=r"may inherit the golden of b\.case\.toml"):
        team.goldens.move("a.case.toml", "b.case.toml")
    assert team.goldens.move("a.case.toml[n=4]", "b.case.toml[n=8]")


def test_a_missing_device_may_have_had_any_golden_of_its_backend(team):
    team.approve()
    assert team.goldens.may_have_golden(make_run(target="cuda/none"))
    assert not team.goldens.may_have_golden(make_run(target="cuda/sm_80"))
    assert not team.goldens.may_have_golden(make_run(target="vulkan/none"))


def test_a_golden_follows_its_case_when_another_param_becomes_the_list(team):
    team.approve(**spelled("k.case.toml", a="1", b="5"))
    fix = team.approve(seed=1, **spelled("k.case.toml[a=1]", b="5"))
    assert golden_of(team, spelled("k.case.toml[b=5]", a="1")) == fix
    assert golden_of(team, spelled("k.case.toml[b=6]", a="1"), inputs_digest="others") is None


def test_a_golden_follows_a_param_that_changed_while_its_case_passed(team):
    golden = team.approve(**spelled("k.case.toml", "-DA=1", a="1"))
    saved(team.store, verdict="pass", golden=golden, **spelled("k.case.toml", "-DA=2", a="2"))
    assert golden_of(team, spelled("k.case.toml[a=2]", "-DA=2")) == golden


def test_a_rejection_follows_its_own_params(team):
    team.approve(**spelled("k.case.toml", a="1"))
    reject(
        team.store,
        team.home,
        wrong := saved(team.store, seed=1, verdict="diff", **spelled("k.case.toml", a="2")),
    )
    first, second = (team.goldens.lookup(make_run(**spelled(f"k.case.toml[a={a}]"))) for a in (1, 2))
    assert first.known_failure is None
    assert second.known_failure.run == wrong.id


def test_mv_moves_an_inherited_golden_or_refuses(team):
    golden = team.approve(**spelled("k.case.toml", a="1"))
    saved(team.store, **spelled("k.case.toml[a=1]"))
    with pytest.raises(UsageError, match="may inherit"):
        team.goldens.move("k.case.toml[a=1]", "small.case.toml")
    team.goldens.move("k.case.toml", "k.case.toml[a=1]")
    assert team.golden(name="k.case.toml[a=1]") == golden


def test_mv_follows_a_folder_into_another(team):
    team.approve("blas/k.case.toml")
    (team.home.root / "kernels/blas").mkdir(parents=True)
    (team.home.root / "kernels/blas/k.case.toml").touch()
    assert team.goldens.move("blas", "kernels") == {"blas/k.case.toml": "kernels/blas/k.case.toml"}


def test_the_old_name_of_a_moved_case_is_told_where_its_golden_went(team):
    team.approve("old.case.toml")
    team.goldens.move("old.case.toml", "moved.case.toml")
    assert "to moved.case.toml" in next(lost_goldens(team.goldens, [saved(team.store, "old.case.toml")]))
