"""The patterns keep to what a case declares."""

import numpy as np
import pytest

from goldendb.formats.context import ReadContext
from goldendb.formats.native import Template
from goldendb.formats.native.limits import KINDS
from goldendb.model.device import DeviceInfo
from goldendb.model.dtypes import leaves
from goldendb.search.contents import array_of, declared_range, patterns_for, with_pattern
from goldendb.worker.tasks import resolve


def contents(project, argument, limits=None):
    """What each of its patterns puts into the buffer."""
    project.write("k.py", "def f(x): return x")
    path = project.write(
        "k.case.toml", f'source = "k.py"\ncall = "f"\n[args]\nx = {{ shape = [4, 16], {argument} }}'
    )
    case = Template(path, ReadContext(project.root, DeviceInfo("cpu", "any", "", "")), "").case({})
    (buffer,), (filled,) = case.buffers, resolve(case).buffers
    limits, rng = limits or declared_range(buffer), np.random.default_rng(0)
    arrays = (array_of(with_pattern(filled, p, limits, [], rng)) for p in patterns_for(buffer, KINDS, limits))
    return [np.concatenate([leaf.ravel() for _, leaf in leaves(array)]) for array in arrays]


@pytest.mark.parametrize("dtype", ["int16", "uint64", "uchar4"])
def test_integers_reach_both_ends_of_their_range_and_go_no_further(project, dtype):
    values = np.concatenate(
        contents(project, f'dtype = "{dtype}", random = {{ seed = 1, low = 3, high = 250 }}')
    )
    assert values.min() == 3
    assert values.max() == 249


@pytest.mark.parametrize(
    "argument", ['dtype = "int32", arange = true', 'dtype = "float32", fill = 0, access = "inout"']
)
def test_indices_and_accumulators_are_left_alone(project, argument):
    assert contents(project, argument) == []


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_get_every_kind_of_special_value(project, dtype):
    arrays = contents(project, f'dtype = "{dtype}", random = {{ seed = 1 }}')
    values = np.concatenate(arrays)
    assert np.isnan(values).any()
    assert np.isposinf(values).any()
    assert np.isneginf(values).any()
    assert ((values > 0) & (values < np.finfo(dtype).smallest_normal)).any()
    assert any(len(set(array)) == 1 for array in arrays)


def test_a_range_holds_for_floats(project):
    values = np.concatenate(contents(project, 'dtype = "float32", random = { seed = 1 }', (0, 1)))
    assert values.min() == 0
    assert values.max() < 1
