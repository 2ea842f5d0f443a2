"""What TEST_INPUT lines spell."""

import struct

import numpy as np
import pytest

from goldendb.formats.slang.inputs import read_inputs
from goldendb.model.blob import Blob
from goldendb.model.case import Pointer
from goldendb.model.errors import CaseError
from goldendb.model.shader import Members, Named, New, Raw


def inputs(*statements):
    return read_inputs("\n".join(f"//TEST_INPUT: {statement}" for statement in statements), "k.slang")


def bytes_of(resource):
    return inputs(resource).buffers[0].contents.data.data


@pytest.mark.parametrize(
    ("literal", "word"),
    [
        ("7u", 7),
        ("-7", 0xFFFFFFF9),
        ("010", 10),
        ("0x1E", 30),
        ("4294967297", 1),
        ("2.", 0x40000000),
        ("-.5f", 0xBF000000),
        ("1e3", 0x447A0000),
        ("-0.0", 0x80000000),
        ("1.5h", 0x3E00),
        ("2049.0h", 0x6801),  # halfway between 2048 (0x6800) and 2050
    ],
)
def test_spelling_alone_decides_the_encoding(literal, word):
    assert bytes_of(f"ubuffer(data=[{literal} /* note */])") == struct.pack("<I", word)


def test_narrow_strides_pack_and_counts_pad():
    assert bytes_of("ubuffer(data=[1 258 -1], stride=1)") == bytes([1, 2, 255, 0])
    assert bytes_of("ubuffer(data=[1.0h 3 4], stride=2)") == struct.pack("<4H", 0x3C00, 3, 4, 0)
    assert bytes_of("ubuffer(data=[9], stride=8, count=2)") == struct.pack("<4I", 9, 0, 0, 0)


def test_a_name_in_data_is_an_address():
    assert inputs("set a = ubuffer(data=[1])", "set b = ubuffer(data=[5 a 6])").buffers[1].pointers == (
        Pointer(4, "a"),
    )


def test_named_entries_count_as_positions_and_a_comma_hides_the_name():
    found = inputs(
        "set a.b[2] = 1;", "type_conformance A:I", "ubuffer(data=[1]),name=c", "uniform():out, name d"
    )
    assert [assignment.path for assignment in found.assignments] == [("a", "b", 2), (1,), ("d",)]


def test_values_nest():
    found = inputs("set p = new Box<Pair<int,3>>{ size: [1.0], out ubuffer(data=[0], stride=4) }")
    size = Members(((None, Raw(Blob(struct.pack("<f", 1)))),))
    value = New(Members((("size", size), (None, Named("p[1]", stride=4)))), "Box<Pair<int, 3>>")
    assert found.assignments[0].value == value
    assert found.printed == ("p[1]",)


def test_begin_and_end_collect_the_lines_between():
    found = inputs("begin_array(size=2):name a", "uniform(data=[1])", "uniform(data=[2])", "end", "uniform()")
    assert [assignment.path for assignment in found.assignments] == [("a",), ("a", 0), ("a", 1), (1,)]


def test_types_for_the_compiler():
    options = inputs(
        "global_type A", "type B<2>", "type_conformance C.D:I = 4;", "type_conformance E:I"
    ).options
    assert (options.global_types, options.entry_types) == (("A",), ("B<2>",))
    assert options.conformances == (("C.D", "I", 4), ("E", "I", None))


def test_only_lines_that_start_in_column_zero_count():
    assert read_inputs(" //TEST_INPUT: nonsense", "k.slang").assignments == ()


def test_random_words_are_mt19937_with_slangs_two_deviations():
    twister = np.random.RandomState(0x34234)
    seeded = twister.get_state()[1].copy()
    twister.bytes(4)
    words = np.concatenate([seeded, twister.get_state()[1]])[:700]
    for step in (
        lambda y: y >> 11,
        lambda y: y << 7 & 0x9D2C5680,
        lambda y: y << 15 & 0xEFC6000,
        lambda y: y >> 18,
    ):
        words ^= step(words)
    found = inputs(
        "ubuffer(random(uint, 690))", "ubuffer(random(int, 5, -3, 4))", "ubuffer(random(float, 5, 2, 4))"
    )
    raw, ranged, floats = (buffer.contents.data.data for buffer in found.buffers)
    assert raw == words[:690].tobytes()
    assert np.frombuffer(ranged, "i4").tolist() == [int(word) % 7 - 3 for word in words[690:695]]
    np.testing.assert_allclose(np.frombuffer(floats, "f4"), 2 + (words[695:] & 0x7FFFFFFF) / 2**30, rtol=1e-6)


def test_texture_contents():
    assert list(bytes_of("Texture2D(size=2, content=chessboard, format=R8Uint, mipMaps=1)")) == [1, 0, 0, 1]
    reds = list(bytes_of("Texture1D(size=4, content=ramp, mipMaps=2, arrayLength=2)")[::4])
    assert reds == [0, 85, 170, 255, 0, 255] * 2
    assert bytes_of("TextureCube(size=2, format=RG32Float)") == struct.pack("<f", 1) * (6 * 5 * 2)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("ubuffer(data=[1, 2])", "expected a number, but found ','"),
        ("ubuffer(data=[1", "found the line end"),
        ("ubuffer(size=4)", "ubuffer has no option size"),
        ("ubuffer(data=[later])", "later is neither a number nor a buffer"),
        ("ubuffer(stride=4, count=99999999999)", "the limit is 1 GiB"),
        ("ubuffer(stride=-4)", "expected a count"),
        ("ubuffer():output", "expected `out` or `name`"),
        ("Texture3D(size=100000)", "the limit is 1 GiB"),
        ("Texture2D(format=BC1)", "BC1 is not a texture format"),
        ("buffer()", "buffer is not a kind of input"),
        ("array(size=99999999)", "at most 65536"),
        ("set a = " + "{" * 5000, "nested too deeply"),
        ("end", "has no begin_array"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_its_line(statement, message):
    with pytest.raises(CaseError, match=r"^k\.slang:2: ") as raised:
        inputs("", statement)
    assert message in str(raised.value)
