import itertools
import random

import pytest
from fixtures.samples import approve, dump, flip_a_byte, reject, saved, standing

from goldendb.goldens import open_goldens
from goldendb.model.errors import Damaged, UsageError
from goldendb.model.run import now
from goldendb.project import Project, Settings
from goldendb.store import Store
from goldendb.store.check import check
from goldendb.store.gc import collect
from goldendb.store.merge import merge
from goldendb.store.runs import load_run


def approved(store, home, *arguments, **options):
    run = saved(store, *arguments, **options)
    approve(store, home, run)
    return run


def live(stores, home, chance):
    """A history in which colleagues run, approve, undo, collect, rename and copy from each other."""
    for step in range(16):
        store, name, seed = chance.choice(stores), f"{chance.choice('ab')}.case.toml", chance.randrange(3)
        act = chance.choice(["run", "approve", "approve", "undo", "gc", "merge", "merge"])
        try:
            if step == 9:
                open_goldens(store, home).move(name, "moved.case.toml")
            elif act == "run":
                saved(store, name, seed)
            elif act == "approve":
                approved(store, home, name, seed)
            elif act == "undo":
                open_goldens(store, home).undo("")
            elif act == "gc":
                collect(store, now())
            else:
                merge(store, chance.choice(stores))
        except UsageError:  # nothing to undo or to move
            continue


@pytest.mark.parametrize(
    ("new_url", "seed"),
    [("sqlite", 0), ("sqlite", 1), ("sqlite", 2), ("postgresql", 3)],
    indirect=["new_url"],
)
def test_order_grouping_and_repeats_do_not_matter(new_store, home, seed):
    stores = [new_store() for _ in range(3)]
    live(stores, home, random.Random(seed))
    before = list(map(dump, stores))
    results = []
    for order in list(itertools.permutations(stores))[seed % 2 :: 2]:
        whole = new_store()
        for source in order:
            merge(whole, source)
        results.append(dump(whole))
    assert list(map(dump, stores)) == before
    assert [merge(whole, source).runs for source in stores] == [0, 0, 0]
    results.append(dump(whole))
    merge(stores[1], stores[2])
    merge(stores[0], stores[1])
    assert all(result == dump(stores[0]) for result in results)
    assert check(whole).problems == []


def test_runs_travel_between_engines(store, home, tmp_path):
    first, last = (Store(tmp_path / name, create=True) for name in ("first.db", "last.db"))
    run = approved(first, home, size=3 << 20)
    merged = merge(store, first)
    assert (merged.runs, merged.approvals, merged.conflicts) == (1, 1, [])
    merge(last, store)
    assert load_run(last, run.id) == run
    assert dump(last) == dump(first)
    first.close()
    last.close()


def test_only_approvals_that_disagree_unknowingly_conflict(new_store, home):
    ours, theirs = new_store(), new_store()
    approved(ours, home, "follows.case.toml")
    merge(theirs, ours)
    approved(theirs, home, "follows.case.toml", seed=1)
    for store in (ours, theirs):
        approved(store, home, "agrees.case.toml")
    earlier, later = approved(theirs, home, "k.case.toml", 1), approved(ours, home, "k.case.toml", 2)
    approved(ours, home, "disputed.case.toml")
    reject(theirs, home, saved(theirs, "disputed.case.toml"))
    conflicts = {conflict.stands.name: conflict for conflict in merge(ours, theirs).conflicts}
    assert conflicts.keys() == {"k.case.toml", "disputed.case.toml"}
    assert (conflicts["k.case.toml"].stands.run, conflicts["k.case.toml"].overruled.run) == (
        later.id,
        earlier.id,
    )
    assert standing(ours, home, "k.case.toml", "cuda/sm_90").golden.run == later.id


def test_a_golden_from_a_folder_gives_way_to_the_whole_run(new_store, home):
    home = Project(home.root, Settings(goldens="goldens"))
    author, clone, other_way = new_store(), new_store(), new_store()
    golden = approved(author, home)
    open_goldens(clone, home).copy_into_history([saved(clone, seed=1, golden=golden.id)])
    assert load_run(clone, golden.id).outputs == golden.outputs
    merge(other_way, author)
    merge(other_way, clone)
    merge(clone, author)
    assert load_run(clone, golden.id).build.binary.data == golden.build.binary.data
    assert dump(clone) == dump(other_way)


def test_a_damaged_source_adds_nothing(new_store):
    ours, theirs = new_store(), new_store()
    saved(theirs)
    flip_a_byte(theirs, saved(theirs, seed=1).outputs[0].data.digest)
    with pytest.raises(Damaged, match="is not merged"):
        merge(ours, theirs)
    assert not any(dump(ours).values())


@pytest.mark.parametrize("into_renamed", [True, False])
def test_a_rename_does_not_take_a_later_case_of_the_old_name(new_store, home, into_renamed):
    renamed, other = new_store(), new_store()
    earlier = approved(other, home, "k.case.toml")
    saved(renamed, "k.case.toml")
    open_goldens(renamed, home).move("k.case.toml", "old.case.toml")
    later = approved(other, home, "k.case.toml", seed=1)

    whole, source = (renamed, other) if into_renamed else (other, renamed)
    merge(whole, source)

    assert standing(whole, home, "old.case.toml").golden.run == earlier.id
    assert standing(whole, home, "k.case.toml").golden.run == later.id


def test_an_approval_under_a_moved_goldens_new_name_conflicts(new_store, home):
    ours, theirs = new_store(), new_store()
    moved = approved(ours, home, "old.case.toml")
    merge(theirs, ours)
    open_goldens(ours, home).move("old.case.toml", "new.case.toml")
    approved(theirs, home, "new.case.toml", seed=1)
    assert [conflict.overruled.run for conflict in merge(ours, theirs).conflicts] == [moved.id]
    assert merge(ours, theirs).conflicts == []


@pytest.mark.parametrize(("target", "conflicts"), [("cuda/sm_90", 1), ("cpu/x86_64", 0)])
def test_a_wide_approval_conflicts_with_one_for_its_own_target(new_store, home, target, conflicts):
    ours, theirs = new_store(), new_store()
    exact = approved(ours, home, "k.case.toml")
    approve(theirs, home, saved(theirs, seed=1, target=target), scope="any")
    assert [conflict.stands.run for conflict in merge(ours, theirs).conflicts] == [exact.id] * conflicts


def test_rival_moves_are_refused_until_they_agree(new_store, home):
    ours, theirs = new_store(), new_store()
    approved(ours, home, "k.case.toml")
    merge(theirs, ours)
    open_goldens(ours, home).move("k.case.toml", "a.case.toml")
    open_goldens(theirs, home).move("k.case.toml", "b.case.toml")
    with pytest.raises(UsageError, match="the same name in both"):
        merge(ours, theirs)
    open_goldens(theirs, home).move("b.case.toml", "a.case.toml")
    assert merge(ours, theirs).conflicts == []


def test_one_case_under_two_names_conflicts(new_store, home):
    ours, theirs = new_store(), new_store()
    approved(ours, home, "k.case.toml")
    later = approved(theirs, home, "k.case.toml[a=1]", seed=1)
    assert [conflict.stands.run for conflict in open_goldens(ours, home).merge(theirs).conflicts] == [
        later.id
    ]
