// WMMA and the 8-bit floats.
#include <cuda_fp8.h>
#include <mma.h>

using namespace nvcuda::wmma;
using experimental::precision::b1;
using experimental::precision::s4;
using experimental::precision::u4;

template <class T> struct Memory { using type = T; };
template <> struct Memory<precision::tf32> { using type = float; };
template <> struct Memory<s4> { using type = int; };
template <> struct Memory<u4> { using type = int; };
template <> struct Memory<b1> { using type = int; };

// Each warp gives 3 * (a b + c) + 1 for its own c. All strides are 256, c is by rows, and d is by columns.
template <int M, int N, int K, class T, class C, class OfA = row_major, class OfB = col_major, bool Saturates = false>
static __global__ void product(const typename Memory<T>::type* a, const typename Memory<T>::type* b, const C* c, C* d) {
  fragment<matrix_a, M, N, K, T, OfA> left;
  fragment<matrix_b, M, N, K, T, OfB> right;
  fragment<accumulator, M, N, K, C> sums, ones;
  int own = threadIdx.x / 32 * 32 * 256;
  load_matrix_sync(left, a, 256);
  load_matrix_sync(right, b, 256);
  load_matrix_sync(sums, c + own, 256, mem_row_major);
  fill_fragment(ones, C(1));
  if constexpr (K == 128) bmma_sync(sums, left, right, sums);
  else if constexpr (Saturates) mma_sync(sums, left, right, sums, true);
  else mma_sync(sums, left, right, sums);
  if (!Saturates)
    for (int i = 0; i < sums.num_elements; ++i) sums.x[i] = C(3) * sums.x[i] + ones.x[i];
  store_matrix_sync(d + own, sums, 256, mem_col_major);
}
// entry: product<16, 16, 16, half, float>
// entry: product<32, 8, 16, half, half, col_major, row_major>
// entry: product<8, 32, 16, nv_bfloat16, float, row_major, row_major>
// entry: product<32, 8, 16, signed char, int, col_major, col_major>
// entry: product<8, 32, 16, unsigned char, int>
// entry: product<16, 16, 16, unsigned char, int, row_major, col_major, true>
// entry: product<16, 16, 8, precision::tf32, float>
// entry: product<8, 8, 4, double, double>
// entry: product<8, 8, 32, s4, int>
// entry: product<8, 8, 32, u4, int>
// entry: product<8, 8, 128, b1, int>

// The counts are those of the toolkit's header.
static_assert(fragment<matrix_b, 32, 8, 16, half, row_major>::num_elements == 16);
static_assert(fragment<matrix_b, 32, 8, 16, nv_bfloat16, row_major>::num_elements == 4);
static_assert(fragment<matrix_a, 8, 8, 32, s4, row_major>::num_storage_elements == 1);

__global__ void accumulator_layout(const float* c, float* held) {
  fragment<accumulator, 16, 16, 16, float> sums;
  load_matrix_sync(sums, c, 16, mem_row_major);
  for (int i = 0; i < sums.num_elements; ++i) held[threadIdx.x * 8 + i] = sums.x[i];
}

__global__ void to_tf32(float* x) { x[threadIdx.x] = __float_to_tf32(x[threadIdx.x]); }

// A row has each element's code by every route. The packed routes take its neighbours too.
template <class One, class Two, class Four, __nv_fp8_interpretation_t Kind>
static __global__ void narrowed(const float4* x, unsigned char* codes) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 four = x[i / 4];
  float own = reinterpret_cast<const float*>(x)[i];
  float2 two = i & 2 ? make_float2(four.z, four.w) : make_float2(four.x, four.y);
  unsigned char* row = codes + 7 * i;
  row[0] = One(own).__x;
  row[1] = One(double(own)).__x;
  row[2] = Two(two).__x >> i % 2 * 8;
  row[3] = Four(four).__x >> i % 4 * 8;
  row[4] = One(__float2half(own)).__x;
  row[5] = __nv_cvt_bfloat16raw2_to_fp8x2(__float22bfloat162_rn(two), __NV_SATFINITE, Kind) >> i % 2 * 8;
  row[6] = __nv_cvt_float_to_fp8(own, __NV_NOSAT, Kind);
}
// entry: narrowed<__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, __NV_E4M3>
// entry: narrowed<__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, __NV_E5M2>

template <class One, class Two, class Four> __global__ void widened(const unsigned char* codes, float* values) {
  int i = threadIdx.x;
  One one = reinterpret_cast<const One*>(codes)[i];
  float2 two = float2(reinterpret_cast<const Two*>(codes)[i / 2]);
  float4 four = float4(reinterpret_cast<const Four*>(codes)[i / 4]);
  float* row = values + 6 * i;
  row[0] = float(one);
  row[1] = __bfloat162float(nv_bfloat16(one));
  row[2] = i % 2 ? two.y : two.x;
  row[3] = (&four.x)[i % 4];
  row[4] = __half2float(half(one));
  row[5] = static_cast<signed char>(one);
}
// entry: widened<__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3>
// entry: widened<__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2>
// entry: widened<__nv_fp8_e8m0, __nv_fp8x2_e8m0, __nv_fp8x4_e8m0>

__global__ void scales(const float* x, unsigned char* codes) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  codes[3 * i] = __nv_fp8_e8m0(x[i]).__x;
  codes[3 * i + 1] = __nv_cvt_float_to_e8m0(x[i], __NV_NOSAT, cudaRoundPosInf);
  codes[3 * i + 2] = __nv_cvt_float2_to_e8m0x2(make_float2(1, x[i]), __NV_NOSAT, cudaRoundZero) >> 8;
}
