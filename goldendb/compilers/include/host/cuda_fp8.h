#pragma once
#define __CUDA_FP8_H__
#include <cuda_bf16.h>
#define __CUDA_FP8_TYPES_EXIST__
