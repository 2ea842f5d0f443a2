"""CUDA's execution model. These run on every backend, so a GPU checks what the host imitates."""

import shlex

import numpy as np
import pytest
from compilers.host.harness import KERNELS, build, ints, launch, runner
from numpy.testing import assert_array_equal

from goldendb.compilers.cxx import Cxx
from goldendb.compilers.tools import UserCache


@pytest.fixture
def run(backend):
    return runner("threads.cu", backend)


@pytest.fixture
def run_in_lockstep(backend):
    return runner("lockstep.cu", backend)


def columns(*values):
    return np.column_stack(np.broadcast_arrays(*values))


def test_three_dimensions_with_x_fastest_in_a_warp(run):
    out = run("indices", (2, 3, 2), (4, 8, 3), ints(12 * 96, 7))
    assert_array_equal(out[:, :6], list(np.ndindex(2, 3, 2, 3, 8, 4)))
    assert_array_equal(out[:, 6], np.arange(12 * 96) % 96 // 32 * 32)


def test_every_way_of_declaring_shared_memory(run):
    out = run("rotate<int, 64>", 3, 64, ints(3, 64), shared_bytes=512)
    assert_array_equal(out, (np.arange(64) + 6) % 64 + [[0], [100], [200]])


def test_a_barrier_shows_writes_of_other_threads_through_restrict(run):
    assert_array_equal(run("through_restrict", 1, 64, ints(64)), 12)


def test_barriers_count_only_live_threads(run):
    assert_array_equal(run("barrier_votes", 1, 96, ints(64, 5)), [[22, 1, 0, 1, 0]] * 64)


def test_shuffles_with_widths_and_masks(run):
    t = np.arange(64)
    warp = t // 32 * 32
    expected = columns(
        warp + 3,
        t // 8 * 8 + 1,
        np.where(t % 32 >= 3, t - 3, t),
        np.where(t % 8 >= 3, t - 3, t),
        np.where(t % 16 + 5 < 16, t + 5, t),
        t & ~8,  # a segment may read from an earlier one, and not from a later
        t ^ 1,
        2 * (t ^ 2) + 1,
        t ^ 4,
        warp + np.where(t % 2, 31, 2),
    )
    assert_array_equal(run("shuffles", 1, 64, ints(64, 10)), expected)


def test_votes_matches_and_reductions_in_a_partial_warp(run):
    t = np.arange(40)
    out = run("votes", 1, 40, np.zeros((40, 10), np.uint32))
    assert_array_equal(out[:, 3], 0xF << t % 32 // 4 * 4)
    rest = np.delete(out, 3, axis=1)
    assert_array_equal(rest[:32], [[0x49249249, 0, 0, 0, 0, 496, 2**32 - 3, 2**32 - 1, 0xFF]] * 32)
    assert_array_equal(rest[32:], [[0b10010010, 1, 1, 0xFF, 1, 284, 29, 36, 0x300]] * 8)


def test_integer_atomics(run):
    squares = np.bitwise_xor.reduce(np.arange(150) ** 2)
    expected = [11175, -300, -142, 149, 2**20 - 1, squares, 150 % 17, -150 % 17, 450]
    assert_array_equal(run("atomics", 3, 50, ints(9)), expected)


def test_real_atomics(run):
    assert_array_equal(run("real_atomics", 1, 100, np.zeros(4)), [25, 50, 100, 200])


def test_warps_can_wait_for_each_other(run):
    assert_array_equal(run("relay", 1, 128, ints(2)), [4, 4321])


def test_blocks_can_wait_for_each_other(run):
    assert_array_equal(run("meet", 5, 40, ints(1), ints(200)), np.arange(200) // 40)


def test_tiles(run):
    t = np.arange(64)
    expected = columns(
        t % 8 + 10 * (t % 32 // 8) + 200,
        t.reshape(8, 8).sum(1).repeat(8),
        t | 31,
        t.reshape(8, 8).cumsum(1).ravel(),
        t % 32,
        np.where(t % 8 < 6, t + 2, t),
        0xAA,
        t & ~3,
        np.where(t % 32 % 3 == 2, 10, 11),
    )
    assert_array_equal(run("tiles", 1, 64, ints(64, 9)), expected)


def test_grid_barriers_keep_each_blocks_shared_memory(run):
    values = np.arange(160, dtype=np.int32)
    assert_array_equal(run("grid_rotate", 5, 32, values, cooperative=True), np.roll(values, -96))


def test_the_classic_volatile_reduction(run_in_lockstep):
    values = np.random.default_rng(1).integers(0, 1000, (5, 128), np.int32)
    assert_array_equal(run_in_lockstep("classic_reduction", 5, 128, values, ints(5)), values.sum(1))


def test_lanes_meet_again_after_a_branch(run_in_lockstep):
    values = np.random.default_rng(2).integers(0, 1000, (2, 32), np.int32)
    assert_array_equal(run_in_lockstep("divergent_scan", 1, 64, values), values.cumsum(1) - values)
    assert_array_equal(run_in_lockstep("broadcast_tree", 1, 32, ints(32)), np.arange(32) + 1)


def test_the_active_mask(run_in_lockstep):
    out = run_in_lockstep("active", 1, 40, np.zeros((40, 3), np.uint32))
    assert_array_equal(out[:, 0], [0xFFFFFFFF] * 32 + [0xFF] * 8)
    assert_array_equal(out[1::4, 1:], [[0x22222222, 5]] * 8 + [[0x22, 37]] * 2)


def test_volatile_flags_and_locks(run_in_lockstep):
    assert_array_equal(run_in_lockstep("flag", 1, 96, ints(4)), [1, 7, 7, 7])
    assert_array_equal(run_in_lockstep("locked", 2, 40, ints(1), ints(1)), [80])


def test_the_fibers_of_other_processors(monkeypatch):
    monkeypatch.setenv("CXX", shlex.join([*Cxx(UserCache()).command, "-DGOLDENDB_PORTABLE_FIBERS"]))
    built = build((KERNELS / "threads.cu").read_text(), "grid_rotate")
    values = np.arange(160, dtype=np.int32)
    assert_array_equal(launch(built, "grid_rotate", 5, 32, values, cooperative=True)[0], np.roll(values, -96))
