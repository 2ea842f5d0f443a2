"""What can be checked of the recorder without a GPU."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest
import zstandard

from goldendb import tracing
from goldendb.compilers.cubins import Cubin
from goldendb.compilers.nvidia import toolkit
from goldendb.compilers.signature import demangled, parameters_in, split_signature
from goldendb.model.blob import Blob
from goldendb.model.build import Parameter
from goldendb.model.kernel import Kernel
from goldendb.worker.tasks import compile_kernel

FOLDER = Path(tracing.__file__).parent
STRUCTS = {
    "CallbackData": "CUpti_CallbackData",
    "ResourceData": "CUpti_ResourceData",
    "ModuleResourceData": "CUpti_ModuleResourceData",
    "Attribute": "CUlaunchAttribute",
    "LaunchConfig": "CUlaunchConfig",
    "LaunchParams": "cuLaunchKernel_params",
    "LaunchExParams": "cuLaunchKernelEx_params",
}
CONSTANTS = {
    "kDriver": "CUPTI_CB_DOMAIN_DRIVER_API",
    "kRuntime": "CUPTI_CB_DOMAIN_RUNTIME_API",
    "kResource": "CUPTI_CB_DOMAIN_RESOURCE",
    "kModuleLoaded": "CUPTI_CBID_RESOURCE_MODULE_LOADED",
    "kModuleUnloading": "CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING",
    "kCooperative": "CU_LAUNCH_ATTRIBUTE_COOPERATIVE",
    "kClusterDimension": "CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION",
    "kProgrammaticSerialization": "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION",
    "kLaunchCarveout": "CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT",
    "kSharedBytes": "CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES",
    "kLocalBytes": "CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES",
    "kRegisters": "CU_FUNC_ATTRIBUTE_NUM_REGS",
    "kCarveout": "CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT",
    "kMajorCapability": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "kMinorCapability": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "kExit": "CUPTI_API_EXIT",
    "kMemoryType": "CU_POINTER_ATTRIBUTE_MEMORY_TYPE",
    "kHostMemory": "CU_MEMORYTYPE_HOST",
    "kNonBlocking": "CU_STREAM_NON_BLOCKING",
    "kBufferPointer": "CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT",
    "kBufferSize": "CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT",
}


def test_our_declarations_are_the_toolkits():
    nvcc = toolkit.program("nvcc")
    if not (header := nvcc and next(nvcc.resolve().parents[1].glob("**/include/cupti.h"), None)):
        pytest.skip("there is no toolkit with CUPTI's headers")
    text = (FOLDER / "nvidia.h").read_text()
    assert set(re.findall(r"\bk[A-Z]\w+", text)) == set(CONSTANTS)
    facts = [f"int(nvidia::{ours}) == {theirs}" for ours, theirs in CONSTANTS.items()]
    facts.append("sizeof(nvidia::Attribute) == sizeof(CUlaunchAttribute)")
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", text, re.S):
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            facts.append(f"offsetof(nvidia::{name}, {field}) == offsetof({STRUCTS[name]}, {field})")
    source = '#include <cupti.h>\n#include "nvidia.h"\n' + "".join(
        f"static_assert({fact});\n" for fact in facts
    )
    folders = [f"-I{folder}" for folder in (FOLDER, header.parent, *toolkit.include_dirs(nvcc))]
    done = subprocess.run(
        ["c++", "-fsyntax-only", *folders, "-xc++", "-"], input=source, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_the_recorder_builds_without_a_toolkit():
    library = ctypes.CDLL(str(tracing.built_recorder()))
    library.goldendb_subscribe.restype = ctypes.c_char_p
    assert b"cannot open" in library.goldendb_subscribe(b"no-such-cupti.so")


def cubin_of(other):
    source = f"""
        __constant__ float weights[8];
        extern "C" __global__ void used(float* y) {{ y[0] = weights[threadIdx.x]; }}
        extern "C" __global__ void other(float* y) {{ y[0] = {other} * y[1]; }}
    """
    kernel = Kernel("cuda", "k.cu", {"k.cu": Blob(source.encode())}, ("used",))
    return Cubin(compile_kernel(kernel, "cuda/sm_90", 60).binary.data)


def test_a_kernel_is_kept_without_its_neighbours():
    pytest.importorskip("cuda.bindings")
    first, second = cubin_of(3), cubin_of(5)
    assert ("weights", 32, True, bytes(32)) in first.variables
    assert first.code("used") == second.code("used")
    assert first.code("other") != second.code("other")
    kept = [Cubin(zstandard.decompress(cubin.only(frozenset(["used"])).data)) for cubin in (first, second)]
    assert kept[0].code("used") == first.code("used")
    assert kept[0].code("other") == kept[1].code("other")


def test_a_mangled_name_gives_its_parameters():
    # From g++: template <class T, int N> void ns::run(const T*, unsigned long, cudaStream_t, std::pair<int, int>)
    text = demangled("_ZN2ns3runIfLi4EEEvPKT_mP11CUstream_stSt4pairIiiE")
    assert split_signature(text)[0] == "ns::run<float, 4>"
    assert parameters_in(text) == [
        Parameter("pointer", 8, "float", 4, True),
        Parameter("unsigned", 8),
        Parameter("stream", 8),
        Parameter("other", 0),
    ]
