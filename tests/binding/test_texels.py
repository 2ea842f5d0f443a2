"""Conversions between a buffer's format and a shader's element type, by Direct3D's rules."""

import numpy as np
import pytest

from goldendb.binding.texels import TexelLayout
from goldendb.model.texels import TexelFormat


def layout(stored, held):
    return TexelLayout(TexelFormat.named(stored), TexelFormat.named(held))


@pytest.mark.parametrize(
    ("stored", "values", "held", "seen"),
    [
        ("RG8Unorm", np.uint8([255, 51]), "RGBA32Float", np.float32([1, 0.2, 0, 1])),
        ("R8Snorm", np.int8([-128, -127, 127]), "R32Float", np.float32([-1, -1, 1])),
        ("RG16Sint", np.int16([-2, 9]), "R32Sint", np.int32([-2])),
        ("R32Float", np.float32([1]), "R32Uint", np.uint32([0x3F800000])),
    ],
)
def test_loads(stored, values, held, seen):
    assert layout(stored, held).to_device(values.view("u1")).tobytes() == seen.tobytes()


@pytest.mark.parametrize(
    ("stored", "kept", "held", "written"),
    [
        ("R8Unorm", np.uint8([0, 64, 255, 0]), "R32Float", np.float32([-3, 0.25, 7, np.nan])),
        ("R8Uint", np.uint8([255, 7]), "R32Uint", np.uint32([300, 7])),
        ("R8Sint", np.int8([-128, 127]), "R32Sint", np.int32([-300, 300])),
        ("R16Float", np.float16([np.inf, 0.5]), "R32Float", np.float32([1e9, 0.5])),
    ],
)
def test_stores_saturate(stored, kept, held, written):
    initial = np.ones(kept.nbytes, "u1")
    assert layout(stored, held).from_device(written.view("u1"), initial).tobytes() == kept.tobytes()


def test_what_the_kernel_leaves_alone_keeps_its_bits():
    converter, initial = layout("RG8Snorm", "R32Float"), np.int8([-128, 5]).view("u1")
    assert converter.from_device(converter.to_device(initial), initial).tolist() == initial.tolist()
