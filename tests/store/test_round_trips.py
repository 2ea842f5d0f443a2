"""Whatever is stored comes back the same, with NaN, infinities and extreme values too."""

import math
import tarfile
from datetime import UTC
from pathlib import Path

import msgspec
import numpy as np
import pytest
from fixtures.samples import approve, make_run, saved, standing
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from msgspec import inspect
from support import Project

from goldendb.compare.outputs import compare
from goldendb.model.blob import Blob
from goldendb.model.build import Build, ToolchainSpec
from goldendb.model.case import Case
from goldendb.model.dtypes import SCALARS
from goldendb.model.expectations import Reference
from goldendb.model.outcome import Difference, Output
from goldendb.model.plan import Plan
from goldendb.model.run import Batch, Run
from goldendb.model.tolerance import EXACT
from goldendb.project import Project as Checkout
from goldendb.project import Settings
from goldendb.store.documents import decode, encode
from goldendb.store.runs import load_run

FLOATS = st.sampled_from([math.nan, math.inf, -math.inf, -0.0, 5e-324, 1.7976931348623157e308]) | st.floats()
LENGTHS = st.sampled_from([1, 0, 2])
PLAIN = {
    inspect.FloatType: FLOATS,
    inspect.IntType: st.sampled_from([2**64 - 1, -(2**63)]) | st.integers(-(2**63), 2**64),
    inspect.StrType: st.sampled_from(["inf", "null", "12", '"max_rel":null']) | st.text(max_size=3),
    inspect.BoolType: st.booleans(),
    inspect.BytesType: st.binary(max_size=3),
    inspect.NoneType: st.none(),
    inspect.DateTimeType: st.datetimes(timezones=st.just(UTC)),
    inspect.CustomType: st.sampled_from([b"", b"\0\xff", bytes(200)]).map(Blob),
}


def drawn(draw, kind, depth=6):
    """Follows the model's annotations, so that a new field is covered without a change here."""
    match kind:
        case inspect.StructType():
            return kind.cls(**{field.name: drawn(draw, field.type, depth - 1) for field in kind.fields})
        case inspect.UnionType():
            stored = [member for member in kind.types if getattr(member, "cls", None) is not Reference]
            return drawn(draw, stored[draw(st.integers(0, len(stored) - 1))], depth)
        case inspect.TupleType():
            return tuple(drawn(draw, item, depth) for item in kind.item_types)
        case inspect.VarTupleType():
            return tuple(drawn(draw, kind.item_type, depth) for _ in range(depth > 0 and draw(LENGTHS)))
        case inspect.DictType():
            keys = [drawn(draw, kind.key_type) for _ in range(draw(LENGTHS))]
            return {key: drawn(draw, kind.value_type, depth) for key in keys}
        case inspect.LiteralType():
            return draw(st.sampled_from(kind.values))
    return draw(PLAIN[type(kind)])


def comparable(value):
    """NaN equals itself here. A zero that stands for a default may lose its sign."""
    if isinstance(value, msgspec.Struct):
        return type(value), comparable(msgspec.structs.asdict(value))
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(comparable, value))
    return ("NaN",) if value != value else value


@pytest.mark.parametrize("shape", [Case, Build, Plan, Output, Difference, Batch, Run])
@settings(max_examples=25)
@given(st.data())
def test_a_document_comes_back_the_same(shape, data):
    value = drawn(data.draw, inspect.type_info(shape))
    body, blobs = encode(value)
    assert comparable(decode(body, shape, lambda digest, _: blobs[digest], None)) == comparable(value)


def extreme_outputs(dtype):
    special = np.array([0, -0.0, np.nan, np.inf, -np.inf, 1])
    patterns = [bytes([byte]) * SCALARS[dtype].itemsize for byte in (0x00, 0x01, 0x7F, 0x80, 0xFF)]
    if dtype == "bool":
        patterns = patterns[:2]
    elif SCALARS[dtype].kind not in "iu":
        patterns += [number.tobytes() for number in special.astype(SCALARS[dtype])]
    picks = arrays(int, 8, elements=st.integers(0, len(patterns) - 1))
    return picks.map(lambda chosen: Output("y", dtype, (8,), Blob(b"".join(patterns[i] for i in chosen))))


@pytest.mark.parametrize(
    ("new_url", "dtype"),
    [*(("sqlite", dtype) for dtype in SCALARS), ("postgresql", "float64")],
    indirect=["new_url"],
)
@settings(max_examples=4)
@given(data=st.data())
def test_an_approved_diff_comes_back_from_a_folder(store, tmp_path, dtype, data):
    before, after = data.draw(extreme_outputs(dtype)), data.draw(extreme_outputs(dtype))
    differences = tuple(filter(None, [compare(before, after, EXACT)]))
    run = saved(store, outputs=(after,), differences=differences)
    assert load_run(store, run.id).differences == differences

    project = Checkout(tmp_path, Settings(goldens="goldens"))
    approve(store, project, run)
    assert standing(store, project, run.name, run.device.target).golden.outputs() == (after,)


def test_a_golden_in_a_folder_does_not_say_where_its_compiler_lay(store, tmp_path):
    spec = ToolchainSpec("nvcc", "/home/someone/nvcc")
    run = saved(store, build=msgspec.structs.replace(make_run().build, spec=spec, commands=((spec.path,),)))
    project = Checkout(tmp_path, Settings(goldens="goldens"))
    approve(store, project, run)
    build = standing(store, project).golden.recorded_build()
    assert build.toolchain == "compiler 1"
    assert b"someone" not in encode(build)[0]


def test_a_golden_that_0_1_0_wrote_with_null_for_infinity_opens(tmp_path):
    """It is the approval of a diff from y = [0, NaN, inf, 3] to y = [1, 2, 3, 4]."""
    project = Project(tmp_path)
    with tarfile.open(Path(__file__).parent / "formats" / "0001-null-errors.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert project.cli("check").status == 0
    run = project.run().only
    assert run["verdict"] == "pass"
    with project.open() as database:
        (diff,) = database.diffs().to_dict("records")
    assert (diff["run"], diff["max_abs"], diff["max_rel"]) == (run["golden"], math.inf, math.inf)
