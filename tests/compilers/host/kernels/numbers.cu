// Half precision, conversions, intrinsics and math. Each thread fills one row of `out`.
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math_constants.h>

#include <cuda/std/cstdint>
#include <cuda/std/limits>

static_assert(alignof(float2) == 8 && alignof(float3) == 4 && alignof(float4) == 16 && alignof(double2) == 16, "");
static_assert(alignof(uchar4) == 4 && sizeof(uchar3) == 3 && alignof(short4) == 8 && alignof(half2) == 4, "");
static_assert(cuda::std::numeric_limits<cuda::std::int16_t>::max() == 32767, "");

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class T, class... Values> __device__ void put(T* out, Values... values) {
  out += id() * sizeof...(values);
  ((*out++ = values), ...);
}

// entry: narrow<half>
// entry: narrow<nv_bfloat16>
template <class T> __global__ void narrow(const T* in, const float* wide, T* out) {
  T a = in[2 * id()], b = in[2 * id() + 1];
  put(out, T(wide[id()]), T(float(a)), __hadd(a, b), a - b, a * b, __hmax(a, b), hfloor(a), T(a < b ? 1 : 0));
}

__global__ void directed_half(const float* in, half* out) {
  float x = in[id()];
  put(out, __float2half_rd(x), __float2half_ru(x), __float2half_rz(x));
}

// Each of these is just past a tie, which a second rounding would lose.
__global__ void rounded_once(const float* in, float* out) {
  float one = in[0];
  half2 pair = __hfma2(__floats2half2_rn(1 + one / 1024, 2), __floats2half2_rn(1.5f, 3), __float2half2_rn(-0x1p-24f));
  put(out, __low2float(pair), __half2float(__double2half(one + 0x1p-11 + 0x1p-40)),
      __bfloat162float(__ll2bfloat16_rn((1ll << 60) + (1ll << 52) + (long long)one)),
      __bfloat162float(__hfma(nv_bfloat16(1 + one / 128), nv_bfloat16(1.5f), nv_bfloat16(-0x1p-100f))));
}

__global__ void conversions(const float* in, long long* out) {
  float x = in[id()];
  put(out, __float2int_rn(x), __float2int_rz(x), __float2int_ru(x), __float2int_rd(x), __float2uint_rn(x));
}

__global__ void directed(const float* in, float* out) {
  float one = in[0];
  put(out, __fadd_ru(one, 1e-20f), __fadd_rd(one, -1e-20f), __fadd_rn(one, 1e-20f), __fdiv_rz(one, 3), __fdiv_ru(one, 3),
      __int2float_rz(16777218 + int(one)), __double2float_ru(one + 1e-12), __fmaf_rd(one, one, -1e-20f));
}

__global__ void bits(const unsigned* in, unsigned* out) {
  unsigned a = in[2 * id()], b = in[2 * id() + 1];
  put(out, __popc(a), __clz(a), __ffs(a), __brev(a), __umulhi(a, b), __mulhi(a, b), __umul24(a, b),
      __funnelshift_l(a, b, 36), __funnelshift_rc(a, b, 36), __byte_perm(a, b, 0x7250), __usad(a, b, 1),
      min(a, int(b)), max(int(a), int(b)), __dp4a(int(a), int(b), 5), __vaddus4(a, b), __vsubss2(a, b),
      __vcmpgts4(a, b), __vavgu4(a, b), __vsadu4(a, b));
}

__global__ void functions(const double* in, double* out) {
  double x = in[id()];
  float f = x;
  cuDoubleComplex quotient = cuCdiv(make_cuDoubleComplex(x, 2), make_cuDoubleComplex(3, -x));
  put(out, rsqrt(x), rcbrt(x), sinpi(x), cospi(x), normcdf(x), normcdfinv(x), erf(erfinv(x)), erfc(erfcinv(x / 1e9)),
      erfcx(x), cyl_bessel_i0(x), norm3d(x, 2, 3), cuCimag(quotient), rsqrtf(f), __expf(f), __fdividef(1, f),
      __saturatef(3 * f - 1), min(f, CUDART_NAN_F), sizeof(sqrt(f)), abs(-f), CUDART_PI_F);
}

__global__ void extremes(const float* in, double* out) {
  float a = in[2 * id()], b = in[2 * id() + 1];
  put(out, fmaxf(a, b), fmax(a, b), std::fmax(a, b), fmax(double(a), double(b)), max(a, b), fmaxf(-0.0f, a * 2),
      fminf(a, b), fmin(a, b), std::fmin(a, b), fmin(double(a), double(b)), min(a, b), fminf(0, b));
}

// entry: saturating<half>
// entry: saturating<nv_bfloat16>
template <class T> __global__ void saturating(const float* in, long long* out) {
  float x = in[id()];
  unsigned char byte = T(x);
  int whole = T(x);
  unsigned natural;
  natural = T(x);
  put(out, byte, whole, natural, (short)T(x), lrintf(x), llrint(x), lround(double(x)), llroundf(x));
}

__global__ void special_values(const float* in, float* out) {
  float one = in[0], zero = one - 1, nan = zero / zero;
  put(out, cyl_bessel_i0f(nan), erfcinvf(-1e-30f * one), normcdfinvf(-1e-30f * one), __powf(zero, zero),
      __powf(one, nan), __powf(-zero, -1));
}
