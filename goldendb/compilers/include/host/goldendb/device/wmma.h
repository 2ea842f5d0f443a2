// The tensor cores' fragments. Each lane loads and stores its own elements, so the sanitizer sees every access.
#pragma once

#include "../matrix.h"

// Only the names of nvcuda::wmma, which mma.h makes of it.
namespace goldendb_wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision { struct tf32; }
namespace experimental {
namespace precision { struct u4; struct s4; struct b1; }
enum bmmaBitOp { bmmaBitOpXOR = 1, bmmaBitOpAND };
enum bmmaAccumulateOp { bmmaAccumulateOpPOPC = 1 };
}  // namespace experimental

}  // namespace goldendb_wmma

namespace goldendb::matrices {

using namespace goldendb_wmma;

template <class T, int Bits = 8 * sizeof(T)> struct Stored {
  using type = T;
  static constexpr int kBits = Bits, kPacked = 8 * sizeof(T) / Bits;
};
template <class T> struct Element : Stored<T> {};
template <> struct Element<precision::tf32> : Stored<float> {};
template <> struct Element<experimental::precision::u4> : Stored<unsigned, 4> {};
template <> struct Element<experimental::precision::s4> : Stored<int, 4> {};
template <> struct Element<experimental::precision::b1> : Stored<unsigned, 1> {};

template <class T, class... Some> constexpr bool kIsAmong = (std::is_same_v<T, Some> || ...);

template <class Use, int M, int N, int K, class T, class Layout> struct Facts : Element<T> {
  static constexpr Operand kOperand = kIsAmong<Use, matrix_a> ? Operand::kA : kIsAmong<Use, matrix_b> ? Operand::kB : Operand::kSum;
  static constexpr bool kIsSum = kOperand == Operand::kSum;
  static constexpr MatrixShape kShape{M, N, K, Facts::kBits < 32 ? 32 / Facts::kBits : 1};
  static constexpr int kDistinct = kShape.per_lane(kOperand);
  // As on a GPU, an operand of halves has 16 elements whatever its shape, and the last ones repeat the first.
  static constexpr int kElements = kIsAmong<T, __half> && !kIsSum ? 16 : kDistinct;

  static constexpr bool exists() {
    using namespace experimental::precision;
    if (kIsSum != std::is_void_v<Layout>) return false;
    if (Facts::kPacked > 1 && kIsAmong<Use, matrix_a> != kIsAmong<Layout, row_major>) return false;
    if (K == 16 && M * N == 256 && M >= 8 && N >= 8)
      return kIsSum ? kIsAmong<T, __half, float, int> : kIsAmong<T, __half, __nv_bfloat16, signed char, unsigned char>;
    if (M == 16 && N == 16 && K == 8) return kIsSum ? kIsAmong<T, float> : kIsAmong<T, precision::tf32>;
    if (M != 8 || N != 8) return false;
    if (K == 4) return kIsAmong<T, double>;
    return kIsSum ? kIsAmong<T, int> && (K == 32 || K == 128) : K == 32 ? kIsAmong<T, u4, s4> : K == 128 && kIsAmong<T, b1>;
  }
};

// Calls `visit(index in x, offset in memory)` for what this lane holds. The warp meets before and after.
template <class F, class Visit> void for_elements(const void* memory, unsigned stride, bool by_rows, Visit visit) {
  constexpr Cell size = F::kShape.size(F::kOperand);
  if (warp_collective(WarpOp::kMatch, ~0u, u64(memory) ^ u64(stride) << 47) != ~0u)
    trap("a fragment's load or store needs all 32 lanes of a warp, with the same pointer and stride");
  unsigned step = min((by_rows ? size.column : size.row) * F::kBits, 128);
  if (u64(memory) * 8 % step || u64(stride) * F::kBits % step)
    trap("a fragment's load or store is misaligned: its pointer and stride must be multiples of 16 bytes");
  for (int index = 0, self = lane(); index < F::kDistinct; index += F::kPacked) {
    Cell cell = F::kShape.cell(F::kOperand, self, index);
    u64 offset = by_rows ? u64(cell.row) * stride + cell.column : u64(cell.column) * stride + cell.row;
    visit(index / F::kPacked, offset / F::kPacked);
  }
  warp_collective(WarpOp::kSync, ~0u, 0);
}

template <class Fragment> void load(Fragment& fragment, const void* memory, unsigned stride, bool by_rows) {
  using F = typename Fragment::goldendb_facts;
  for_elements<F>(memory, stride, by_rows, [&](int index, u64 offset) {
    fragment.x[index] = static_cast<const typename F::type*>(memory)[offset];
  });
  for (int index = F::kDistinct; index < F::kElements; ++index) fragment.x[index] = fragment.x[index - F::kDistinct];
}

template <class Fragment> void widen(const Fragment& fragment, double* numbers) {
  using F = typename Fragment::goldendb_facts;
  for (int index = 0; index < F::kDistinct; ++index) {
    auto stored = fragment.x[index / F::kPacked];
    if constexpr (F::kPacked > 1)
      numbers[index] = decltype(stored)(unsigned(stored) << (32 - (index % F::kPacked + 1) * F::kBits)) >> (32 - F::kBits);
    else if constexpr (kIsAmong<typename Fragment::element_type, precision::tf32>)
      numbers[index] = bits_as<float>(bits_as<unsigned>(stored) & ~0x1FFFu);
    else
      numbers[index] = stored;
  }
}

template <class D, class A, class B, class C> void multiply(D& d, const A& a, const B& b, const C& c, bool saturates, bool is_xor) {
  MatrixProduct product;
  product.shape = A::goldendb_facts::kShape, product.is_xor = is_xor;
  widen(a, product.a), widen(b, product.b), widen(c, product.sums);
  if (!warp_collective(WarpOp::kProduct, ~0u, u64(&product))) trap("mma_sync needs all 32 lanes of a warp");
  for (int index = 0; index < D::num_elements; ++index) {
    double sum = product.sums[index];
    if constexpr (kIsAmong<typename D::element_type, int>) d.x[index] = saturates ? to_integer<int, FE_TOWARDZERO>(sum) : int(long(sum));
    else d.x[index] = sum;
  }
}

}  // namespace goldendb::matrices

namespace goldendb_wmma {

template <class Use, int M, int N, int K, class T, class Layout = void> struct alignas(8) fragment {
  using goldendb_facts = goldendb::matrices::Facts<Use, M, N, K, T, Layout>;
  static_assert(goldendb_facts::exists(), "WMMA has no fragment of this shape, type and layout");

  using element_type = T;
  using storage_element_type = typename goldendb_facts::type;
  enum { num_elements = goldendb_facts::kElements };
  enum { num_storage_elements = goldendb_facts::kElements / goldendb_facts::kPacked };

  storage_element_type x[num_storage_elements];
};

template <class Use, int M, int N, int K, class T, class Layout>
void fill_fragment(fragment<Use, M, N, K, T, Layout>& filled, const typename goldendb::matrices::Element<T>::type& value) {
  using E = goldendb::matrices::Element<T>;
  for (auto& stored : filled.x) {
    if constexpr (E::kPacked > 1) stored = ~0u / ((1u << E::kBits) - 1) * (value & ((1u << E::kBits) - 1));
    else stored = value;
  }
}

template <class Use, int M, int N, int K, class T, class Layout, class E = goldendb::matrices::Element<T>>
std::enable_if_t<!std::is_void_v<Layout>> load_matrix_sync(
    fragment<Use, M, N, K, T, Layout>& loaded, const std::conditional_t<(E::kPacked > 1), void, typename E::type>* memory,
    unsigned stride) {
  goldendb::matrices::load(loaded, memory, stride, std::is_same_v<Layout, row_major>);
}

template <int M, int N, int K, class T>
void load_matrix_sync(fragment<accumulator, M, N, K, T>& loaded, const goldendb::NotDeduced<T>* memory, unsigned stride, layout_t layout) {
  goldendb::matrices::load(loaded, memory, stride, layout == mem_row_major);
}

template <int M, int N, int K, class T>
void store_matrix_sync(goldendb::NotDeduced<T>* memory, const fragment<accumulator, M, N, K, T>& stored, unsigned stride, layout_t layout) {
  goldendb::matrices::for_elements<typename fragment<accumulator, M, N, K, T>::goldendb_facts>(
      memory, stride, layout == mem_row_major, [&](int index, goldendb::u64 offset) { memory[offset] = stored.x[index]; });
}

template <int M, int N, int K, class T, class D, class C, class OfA, class OfB>
void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, T, OfA>& a,
              const fragment<matrix_b, M, N, K, T, OfB>& b, const fragment<accumulator, M, N, K, C>& c, bool saturates = false) {
  constexpr bool is_whole = std::is_integral_v<typename goldendb::matrices::Element<T>::type>;
  static_assert(is_whole == std::is_integral_v<C> && is_whole == std::is_integral_v<D> && K != 128 &&
                    (std::is_same_v<T, __half> || sizeof(C) + sizeof(D) >= 8),
                "mma_sync does not combine these types");
  goldendb::matrices::multiply(d, a, b, c, saturates, false);
}

inline void bmma_sync(fragment<accumulator, 8, 8, 128, int>& d, const fragment<matrix_a, 8, 8, 128, experimental::precision::b1, row_major>& a,
                      const fragment<matrix_b, 8, 8, 128, experimental::precision::b1, col_major>& b,
                      const fragment<accumulator, 8, 8, 128, int>& c, experimental::bmmaBitOp operation = experimental::bmmaBitOpXOR,
                      experimental::bmmaAccumulateOp = experimental::bmmaAccumulateOpPOPC) {
  goldendb::matrices::multiply(d, a, b, c, false, operation == experimental::bmmaBitOpXOR);
}

// To the nearest, with ties away from zero.
inline float __float_to_tf32(float x) {
  return x != x ? __uint_as_float(0x7FFFE000) : __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1FFFu);
}

}  // namespace goldendb_wmma
