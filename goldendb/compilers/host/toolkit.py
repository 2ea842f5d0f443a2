"""The CUDA toolkit's headers and names: which have a stand-in on the host, and which make a case skip."""

import re
from collections.abc import Collection

# The prelude already holds what these declare.
_IN_PRELUDE = re.compile(
    r"(cuda|cuda_runtime|cuda_runtime_api|cuda_device_runtime_api|cuda_profiler_api|cuda_pipeline_primitives"
    r"|cuda_pipeline|device_(launch_parameters|functions|atomic_functions|double_functions|types)"
    r"|vector_(types|functions)|driver_(types|functions)|(builtin|library|texture|surface)_types"
    r"|(math|common)_functions|host_defines|channel_descriptor|(texture|surface)_indirect_functions"
    r"|sm_\d+_(intrinsics|atomic_functions)|cuda_occupancy|cuda_(gl|egl|vdpau)_interop|cuda(GL|EGL|VDPAU|Profiler)"
    r"|cuda_stdint|host_config|crt/(host_config|host_defines|(common|device|math)_functions))\.h"
)
# A header from outside the project, which is not scanned, must not find the real ones.
USUAL_HEADERS = ("cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "vector_types.h", "vector_functions.h")
# A folder that has one of these holds the toolkit's own headers, or those of a library in `_MISSING`.
LIBRARY_MARKS = (
    *("cuda_runtime_api.h", "cuda/std/version", "cub/version.cuh", "thrust/version.h", "cutlass/cutlass.h"),
    *("cutlass/util/host_tensor.h", "cublas_api.h", "cudnn_version.h", "curand_precalc.h", "cufftXt.h"),
    *("cusparse_v2.h", "cusolver_common.h", "cutensor/types.h", "nvtx3/nvToolsExt.h", "nccl.h", "nvml.h"),
)
_STANDARD = re.compile(
    r"cuda/std/(algorithm|array|bit|cassert|cfloat|climits|cmath|complex|concepts|cstddef|cstdint|cstdlib"
    r"|cstring|functional|initializer_list|iterator|limits|numbers|numeric|optional|ratio|tuple"
    r"|type_traits|utility|variant|version)"
)

# As in CUDA 13.0, so that code takes the branch that it takes on a GPU, and not a fallback for old toolkits.
_VERSIONS = """
#define CUB_VERSION 300001
#define THRUST_VERSION 300001
#define CCCL_VERSION 3000001
#define CCCL_MAJOR_VERSION 3
#define CCCL_MINOR_VERSION 0
"""

NAMESPACES = ("cutlass", "cute", "cub", "thrust")  # of libraries that projects add to
_CUFFT_TYPES = """
using cufftReal = float;
using cufftDoubleReal = double;
using cufftComplex = float2;
using cufftDoubleComplex = double2;
"""

# The headers that a library's own bring along, on which files come to rely.
_BROUGHT = {
    r"cuda_fp[46]\.h": ("cuda_fp8.h",),
    r"(cub|cutlass|cute)/.+|cublas\w*\.h": ("cuda_bf16.h", "stdint.h"),
    r"(cublas|cufft|cusparse|cusolver)\w*\.h": ("cuComplex.h",),
    r"cusparse\w*\.h|nccl\.h": ("cuda_fp16.h",),
    r"cuda(_stdint|_pipeline\w*|_awbarrier\w*)?\.h|cudnn\w*\.h|(cuda|thrust)/.+": ("stdint.h",),
}

# What it is called, the headers that bring it (or none, if it is built in), and its names.
_MISSING = (
    (
        "CUB",
        r"cub/.+",
        r"cub|CUB_\w+|Caching\w+|(Block|Warp|Device|Thread)(Adjacent|Copy|Discontinuity|Exchange|For|Histogram|Load"
        r"|Memcpy|Merge|Partition|Radix|Raking|Reduce|RunLength|Scan|Segmented|Select|Shuffle|Store|Transform)\w*",
    ),
    ("Thrust", r"thrust/.+", r"thrust|(device|host)_(vector|ptr)"),
    ("CUTLASS", r"(cutlass|cute)/.+", r"cutlass|cute|CUT(E|LASS)_\w+"),
    ("cuRAND", r"curand(_kernel|_mtgp32\w*|_philox4x32_x|_normal|_uniform)?\.h", r"curand\w*|skipahead\w*"),
    ("6 and 4-bit floats", r"cuda_fp[46]\.h", r"__nv_(fp[46]|cvt_)\w+|__NV_\w+"),
    (
        "asynchronous barriers",
        r"cuda_(awbarrier\w*|pipeline)\.h",
        r"nvcuda|experimental|awbarrier\w*|__mbarrier\w+",
    ),
    (
        "libcu++ beyond the basics of cuda::std",
        r"cuda/[\w/]+|nv/target|nvfunctional",
        r"cuda|atomic(_ref|_flag)?|barrier|latch|\w+_semaphore|(make_)?pipeline\w*|thread_scope\w*"
        r"|memory_order\w*|memcpy_async|ptx|(md)?span|chrono|ceil_div|nvstd|NV_\w+",
    ),
    (
        "a toolkit library",
        r"(cublas(_v2|_api|Lt|Xt)?|cufft(Xt|w)?|cusparse(_v2|Lt)?|cusolver(Dn|Sp|_common)|cudnn|cutensor|nccl"
        r"|npp[is]?|nvrtc|nvml|nvjpeg|cupti\w*|nvToolsExt\w*|cudaTypedefs)\.h|nvtx3/.+",
        r"(?i:cublas|cufft|cusparse|cusolver|cudnn|cutensor|nccl|npp|nvrtc|nvml|nvjpeg|cupti|nvtx)\w*",
    ),
    ("textures and surfaces", "", r"(tex|surf)([123]D|Cubemap)\w*|texture|surface|cudaBoundaryMode\w+"),
    (
        "thread block clusters",
        "",
        r"this_cluster|cluster_group|__cluster\w+|cluster(Idx|Dim)|__is(Cluster|Cta)Shared|__threadfence_cluster",
    ),
    ("address space conversion", "", r"__cvta_\w+|__isConstant|__isGridConstant"),
    ("named barriers", "", r"__barrier_sync(_count)?"),
    ("scoped atomics", "", r"__nv_atomic_\w+|__NV_(ATOMIC|THREAD_SCOPE)_\w+"),
    ("dynamic programming instructions", "", r"__vi(add|b)?(min|max)3?_[su](16x2|32)(_relu)?"),
    (
        "a part of cooperative groups",
        "",
        r"invoke_one(_broadcast)?|\w+_(update|store)_async|\w+_scan_update|barrier_(arrive|wait)",
    ),
    (
        "a built-in of NVIDIA's compilers",
        "",
        r"__nvvm_\w+|__nv_(associate|memcpy_async|aligned)_\w+|__pm[0-3]",
    ),
    ("a rare constant of math_constants.h", "", r"CUDART_\w+_(HI|LO|TO_M?\d+|X_\d+|PLOSS)(_F)?"),
    ("the CUDA runtime API", "", r"cuda[A-Z]\w+|CU[a-z_]\w+|CUDA_[A-Z_]+_(DESC|PARAMS)"),
)
# What only host code uses, and include/host/goldendb/host/api.h leaves out.
_MISSING_ON_HOST = (
    ("CUDA graphs", "", r"cudaGraph(?!ics)\w*|cudaStream(Begin|End)Capture\w*|cudaStreamCaptureMode\w*"),
    ("tensor maps", "", r"(PFN_)?cuTensorMap\w+|CUtensorMap\w*|CU_TENSOR_MAP_\w+"),
    ("the CUDA driver API", "", r"(PFN_)?cu[A-Z]\w+|CU[a-z_]\w+|CUDA_(SUCCESS|ERROR_\w+)"),
    ("cuBLAS", r"cublas\w*\.h", r"(?i:cublas)\w*"),
    ("cuRAND", r"curand\w*\.h", r"CURAND_\w+"),
    ("the CUDA runtime API", "", r"CUDA_[RC]_\d+\w+|make_cuda[A-Z]\w+"),
    ("a query of a kernel's resources", "", r"numRegs|(shared|const|local)SizeBytes|preferredShmemCarveout"),
    (
        "a query of this device property",
        "",
        r"max(Texture|Surface)\w+|(texturePitch|surface)Alignment|[ul]uid\w*|pci\w+ID|tccDriver|\w+Supported"
        r"|persistingL2CacheMaxSize|accessPolicy\w+|(is)?[mM]ultiGpuBoard\w*|clusterLaunch|hostNumaId"
        r"|canUseHostPointer\w+|pageableMemory\w+|directManaged\w+|deviceNuma\w+|mpsEnabled|gpu(Pci|Direct)\w+",
    ),
)


def stand_in(header: str) -> str | None:
    """The text that takes the place of a toolkit header which has no file in include/host."""
    if re.fullmatch(r"cooperative_groups/(reduce|scan|memcpy_async)\.h", header):
        return "#include <cooperative_groups.h>\n"
    if match := _STANDARD.fullmatch(header):
        return f"#include <{match[1]}>\nnamespace cuda::std {{ using namespace ::std; }}\n"
    is_known = _IN_PRELUDE.fullmatch(header) or any(re.fullmatch(row[1], header) for row in _MISSING)
    if not is_known or ".." in header:
        return None
    brought = [name for pattern, names in _BROUGHT.items() if re.fullmatch(pattern, header) for name in names]
    includes = "".join(f"#include <{name}>\n" for name in brought)
    return (
        includes
        + _CUFFT_TYPES * header.startswith("cufft")
        + _VERSIONS * header.startswith(("cub/", "thrust/", "cuda/"))
    )


def missing_feature(name: str, headers: Collection[str], on_host: bool = False) -> str | None:
    """What an undeclared name belongs to, given the toolkit headers that the kernel includes."""
    absent = [header for header in headers if not _STANDARD.fullmatch(header)]
    for feature, brought_by, names in (*_MISSING_ON_HOST, *_MISSING) if on_host else _MISSING:
        included = not brought_by or any(re.fullmatch(brought_by, header) for header in absent)
        if included and re.fullmatch(names, name):
            return feature
    return None
