// Shuffles, votes, matches and reductions among the 32 lanes of a warp.
#pragma once

namespace goldendb {

inline unsigned lane() { return thread_rank() % 32; }

enum class Shuffle { kIndex, kUp, kDown, kXor };

// As PTX defines `shfl`: the width splits the warp into segments, and a lane out of range keeps its value.
inline unsigned source_lane(Shuffle kind, unsigned operand, int width) {
  int self = lane(), by = operand & 31, segment = (32 - width) & 31;
  int first = self & segment, last = first | (31 & ~segment);
  switch (kind) {
    case Shuffle::kUp: return self - by >= first ? self - by : self;
    case Shuffle::kDown: return self + by <= last ? self + by : self;
    case Shuffle::kXor: return (self ^ by) <= last ? self ^ by : self;
    default: return first | (by & ~segment);
  }
}

template <class T> inline T shuffle(unsigned mask, T value, unsigned source) {
  for (size_t offset = 0; offset < sizeof(T); offset += 8) {
    char* bytes = reinterpret_cast<char*>(&value) + offset;
    size_t size = min(sizeof(T) - offset, size_t(8));
    u64 word = 0;
    __builtin_memcpy(&word, bytes, size);
    word = warp_collective(WarpOp::kShuffle, mask, word, source);
    __builtin_memcpy(bytes, &word, size);
  }
  return value;
}

}  // namespace goldendb

inline void __syncwarp(unsigned mask = ~0u) { goldendb::warp_collective(goldendb::WarpOp::kSync, mask, 0); }
inline unsigned __activemask() { return goldendb::converged_lanes(); }

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return goldendb::warp_collective(goldendb::WarpOp::kBallot, mask, predicate != 0);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
inline int __uni_sync(unsigned mask, int predicate) { return __all_sync(mask, predicate) | !__any_sync(mask, predicate); }

#define GOLDENDB_SHUFFLE(name, kind, T, Operand)                                                            \
  inline T name(unsigned mask, T value, Operand operand, int width = 32) {                                  \
    return goldendb::shuffle(mask, value, goldendb::source_lane(goldendb::Shuffle::kind, operand, width));  \
  }
#define GOLDENDB_SHUFFLES(T)                             \
  GOLDENDB_SHUFFLE(__shfl_sync, kIndex, T, int)          \
  GOLDENDB_SHUFFLE(__shfl_up_sync, kUp, T, unsigned)     \
  GOLDENDB_SHUFFLE(__shfl_down_sync, kDown, T, unsigned) \
  GOLDENDB_SHUFFLE(__shfl_xor_sync, kXor, T, int)
#define GOLDENDB_SHUFFLES_AND_MATCHES(T)                                                                  \
  GOLDENDB_SHUFFLES(T)                                                                                    \
  inline unsigned __match_any_sync(unsigned mask, T value) {                                              \
    return goldendb::warp_collective(goldendb::WarpOp::kMatch, mask, goldendb::bits_as<goldendb::u64>(value)); \
  }                                                                                                       \
  inline unsigned __match_all_sync(unsigned mask, T value, int* all_equal) {                              \
    unsigned equal = __match_any_sync(mask, value);                                                       \
    return (*all_equal = equal == __ballot_sync(mask, 1)) ? equal : 0;                                    \
  }
GOLDENDB_SHUFFLES_AND_MATCHES(int)
GOLDENDB_SHUFFLES_AND_MATCHES(unsigned)
GOLDENDB_SHUFFLES_AND_MATCHES(long)
GOLDENDB_SHUFFLES_AND_MATCHES(unsigned long)
GOLDENDB_SHUFFLES_AND_MATCHES(long long)
GOLDENDB_SHUFFLES_AND_MATCHES(unsigned long long)
GOLDENDB_SHUFFLES_AND_MATCHES(float)
GOLDENDB_SHUFFLES_AND_MATCHES(double)
GOLDENDB_SHUFFLES(__half)
GOLDENDB_SHUFFLES(__half2)
GOLDENDB_SHUFFLES(__nv_bfloat16)
GOLDENDB_SHUFFLES(__nv_bfloat162)

#define GOLDENDB_REDUCE(name, op, T) \
  inline T __reduce_##name##_sync(unsigned mask, T value) { return goldendb::warp_collective(goldendb::WarpOp::op, mask, value); }
GOLDENDB_REDUCE(add, kAdd, int)
GOLDENDB_REDUCE(min, kMin, int)
GOLDENDB_REDUCE(max, kMax, int)
GOLDENDB_REDUCE(add, kAdd, unsigned)
GOLDENDB_REDUCE(min, kMin, unsigned)
GOLDENDB_REDUCE(max, kMax, unsigned)
GOLDENDB_REDUCE(and, kAnd, unsigned)
GOLDENDB_REDUCE(or, kOr, unsigned)
GOLDENDB_REDUCE(xor, kXor, unsigned)
