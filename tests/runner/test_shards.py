import pytest

from goldendb.model.errors import UsageError
from goldendb.runner.selection import shard_filter


def test_every_case_is_in_one_shard_and_shards_are_even():
    names = [f"k.case.toml[n={n}]" for n in range(3000)]
    shards = [list(filter(shard_filter(f"{index}/3"), names)) for index in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert all(900 < len(shard) < 1100 for shard in shards)


def test_the_split_is_the_same_in_every_version():
    # SHA-256 of "abc" begins ba7816bf8f01cfea (FIPS 180), and 0xea is 234.
    assert shard_filter("235/256")("abc")


@pytest.mark.parametrize("text", ["0/2", "3/2", "1/0", "2", "a/b", "", "1/2/3"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UsageError, match="as in 2/4"):
        shard_filter(text)


def test_merged_shards_hold_every_case(project):
    project.add_scale()
    project.edit("scale.case.toml", "n = 40", "n = [1, 2, 3, 4, 5, 6]")
    shards = [project.run("--shard", f"{index}/2", "--db", f"{index}.db").runs for index in (1, 2)]
    assert all(shards)
    merged = project.cli("merge", "1.db", "2.db")
    assert (merged.status, merged.output.count("  batch ")) == (0, 2)
    with project.open() as database:
        assert sorted(database.runs()["case"]) == [f"scale.case.toml[n={n}]" for n in range(1, 7)]
