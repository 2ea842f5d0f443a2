import subprocess

import pytest

from goldendb.compilers.nvidia import toolkit
from goldendb.formats.binaries import device_code, images
from goldendb.model.blob import Blob
from goldendb.model.errors import CaseError

CASE = 'binary = "{}"\nentry = "k"\ngrid = 1\nblock = 1\nargs.y = {{ dtype = "int32", shape = 1, access = "out" }}'


def test_a_library_has_an_image_for_each_source_file(project):
    if not (nvcc := toolkit.program("nvcc")):
        pytest.skip("nvcc is not installed")
    project.write("k.cu", 'extern "C" __global__ void only_kernel() {}')
    subprocess.run([nvcc, "-fatbin", "-arch=sm_90", "k.cu"], cwd=project.root, check=True)
    fatbin = (project.root / "k.fatbin").read_bytes()
    project.write("k.s", '.section .nv_fatbin, "a"\n' + '.balign 64\n.incbin "k.fatbin"\n' * 2)
    subprocess.run(
        ["cc", "-shared", "k.s", "-o", "libk.so"], cwd=project.root, check=True, capture_output=True
    )
    assert list(images(device_code(Blob((project.root / "libk.so").read_bytes())).data)) == [fatbin, fatbin]
    with pytest.raises(CaseError, match="truncated"):
        list(images(fatbin[:-8]))
    project.write("k.case.toml", CASE.format("libk.so"))
    project.write("text.case.toml", CASE.format("k.cu"))
    result = project.run()
    assert result["k"]["verdict"] == "skip"
    assert "binary: this is not a cubin" in result["text"]["reason"]
