#pragma once
#include <cuda_bf16.h>
namespace nvcuda::wmma {
using namespace ::goldendb_wmma;
}
