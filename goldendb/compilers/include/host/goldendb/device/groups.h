// Cooperative groups: the grid, the block, tiles of up to 32 threads, and coalesced groups.
#pragma once

namespace goldendb::groups {

// Holds any group, for functions that take one of whatever kind.
class thread_group {
 public:
  void sync() const { scope_ == kLanes ? __syncwarp(mask_) : scope_ == kBlock ? __syncthreads() : grid_barrier(); }
  u64 thread_rank() const { return rank_; }
  u64 num_threads() const { return size_; }
  u64 size() const { return size_; }

 protected:
  enum Scope { kLanes, kBlock, kGrid };
  thread_group(Scope scope, u64 rank, u64 size, unsigned mask = ~0u) : scope_(scope), mask_(mask), rank_(rank), size_(size) {}

  Scope scope_;
  unsigned mask_;
  u64 rank_, size_;

  friend class coalesced_group;
};

struct thread_block : thread_group {
  thread_block() : thread_group(kBlock, thread_rank(), size()) {}
  static void sync() { __syncthreads(); }
  static unsigned thread_rank() { return goldendb::thread_rank(); }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

struct grid_group : thread_group {
  grid_group() : thread_group(kGrid, thread_rank(), size()) {}
  static bool is_valid() { return is_cooperative(); }
  static void sync() { grid_barrier(); }
  static u64 block_rank() { return (u64(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static u64 num_blocks() { return u64(gridDim.x) * gridDim.y * gridDim.z; }
  static u64 thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static u64 num_threads() { return num_blocks() * thread_block::size(); }
  static u64 size() { return num_threads(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static dim3 group_dim() { return gridDim; }
  static dim3 dim_threads() { return {gridDim.x * blockDim.x, gridDim.y * blockDim.y, gridDim.z * blockDim.z}; }
  static dim3 thread_index() {
    return {blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y, blockIdx.z * blockDim.z + threadIdx.z};
  }
};

// Any set of a warp's lanes.
class coalesced_group : public thread_group {
 public:
  explicit coalesced_group(unsigned mask, unsigned meta_rank = 0, unsigned meta_size = 1)
      : thread_group(kLanes, __popc(mask & ((1u << lane()) - 1)), __popc(mask), mask), meta_rank_(meta_rank), meta_size_(meta_size) {}

  coalesced_group(const thread_group& parent, unsigned tile)
      : coalesced_group(tile_mask(parent.mask_, tile), parent.rank_ / tile, (parent.size_ + tile - 1) / tile) {}

  unsigned thread_rank() const { return rank_; }
  unsigned num_threads() const { return size_; }
  unsigned size() const { return size_; }
  unsigned meta_group_rank() const { return meta_rank_; }
  unsigned meta_group_size() const { return meta_size_; }
  unsigned lanes() const { return mask_; }

  template <class T> T shfl(T value, unsigned rank) const { return from(value, rank % size()); }
  template <class T> T shfl_up(T value, unsigned by) const { return from(value, rank_ >= by ? rank_ - by : rank_); }
  template <class T> T shfl_down(T value, unsigned by) const { return from(value, rank_ + by < size_ ? rank_ + by : rank_); }
  template <class T> T shfl_xor(T value, unsigned by) const { return from(value, (rank_ ^ by) < size_ ? rank_ ^ by : rank_); }
  int any(int predicate) const { return __any_sync(mask_, predicate); }
  int all(int predicate) const { return __all_sync(mask_, predicate); }
  unsigned ballot(int predicate) const { return by_rank(__ballot_sync(mask_, predicate)); }
  template <class T> unsigned match_any(T value) const { return by_rank(__match_any_sync(mask_, value)); }
  template <class T> unsigned match_all(T value, int& equal) const { return by_rank(__match_all_sync(mask_, value, &equal)); }

 private:
  static bool is_contiguous(unsigned mask) { return !(mask & (mask + (mask & -mask))); }

  static unsigned tile_mask(unsigned parent, unsigned tile) {
    if (tile == 0 || tile > 32 || tile & (tile - 1)) trap("a tile's size must be a power of two, and at most 32");
    if (parent == ~0u) return ~0u >> (32 - tile) << (lane() & -tile);
    unsigned first = __popc(parent & ((1u << lane()) - 1)) & -tile, mask = 0;
    for (unsigned rank = 0; parent; parent &= parent - 1, ++rank)
      if (rank - first < tile) mask |= parent & -parent;
    return mask;
  }

  template <class T> T from(T value, unsigned rank) const {
    return shuffle(mask_, value, is_contiguous(mask_) ? __builtin_ctz(mask_) + rank : __fns(mask_, 0, rank + 1));
  }

  unsigned by_rank(unsigned lanes) const {
    unsigned ranks = 0;
    for (unsigned rest = mask_, rank = 0; rest; rest &= rest - 1, ++rank) ranks |= unsigned((lanes & rest & -rest) != 0) << rank;
    return ranks;
  }

  unsigned meta_rank_, meta_size_;
};

template <unsigned Size, class Parent = void> struct thread_block_tile : coalesced_group {
  static_assert(std::conditional_t<Size <= 32, std::true_type, goldendb::SkipsWhenRun<Parent>>::value,
                "goldendb cannot run: a tile of more than 32 threads");
  explicit thread_block_tile(const thread_group& parent) : coalesced_group(parent, Size <= 32 ? Size : 32) {
    if constexpr (Size > 32) goldendb::lacks("a tile of more than 32 threads");
  }
  template <class Other> thread_block_tile(const thread_block_tile<Size, Other>& tile) : coalesced_group(tile) {}
  static constexpr unsigned num_threads() { return Size; }
  static constexpr unsigned size() { return Size; }
};

template <unsigned MostThreads = 1024> struct block_tile_memory {};

inline thread_block this_thread_block() { return {}; }
template <unsigned N> inline thread_block this_thread_block(block_tile_memory<N>&) { return {}; }
inline grid_group this_grid() { return {}; }
inline thread_block_tile<1> this_thread() { return thread_block_tile<1>(this_thread_block()); }
inline coalesced_group coalesced_threads() { return coalesced_group(__activemask()); }
inline coalesced_group tiled_partition(const thread_group& parent, unsigned size) { return {parent, size}; }
template <unsigned Size, class Parent> inline thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(static_cast<const thread_group&>(parent));
}
template <class Label> inline coalesced_group labeled_partition(const coalesced_group& parent, Label label) {
  return coalesced_group(__match_any_sync(parent.lanes(), (u64)label));
}
inline coalesced_group binary_partition(const coalesced_group& parent, bool side) { return labeled_partition(parent, side); }

template <class Group> inline void sync(const Group& group) { group.sync(); }
template <class Group> inline auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> inline auto group_size(const Group& group) { return group.size(); }

template <class T> struct plus { T operator()(T a, T b) const { return a + b; } };
template <class T> struct less { T operator()(T a, T b) const { return b < a ? b : a; } };
template <class T> struct greater { T operator()(T a, T b) const { return a < b ? b : a; } };
template <class T> struct bit_and { T operator()(T a, T b) const { return a & b; } };
template <class T> struct bit_or { T operator()(T a, T b) const { return a | b; } };
template <class T> struct bit_xor { T operator()(T a, T b) const { return a ^ b; } };

template <class T, class Op = plus<T>> inline T inclusive_scan(const coalesced_group& group, T value, Op op = {}) {
  for (unsigned by = 1; by < group.size(); by *= 2) {
    T earlier = group.shfl_up(value, by);
    if (by <= group.thread_rank()) value = op(value, earlier);
  }
  return value;
}

template <class T, class Op = plus<T>> inline T exclusive_scan(const coalesced_group& group, T value, Op op = {}) {
  T earlier = group.shfl_up(inclusive_scan(group, value, op), 1);
  return group.thread_rank() ? earlier : T{};
}

// A whole tile reduces as a butterfly, in the order that CUDA's header has, so that floats round alike.
template <class T, class Op> inline T reduce(const coalesced_group& group, T value, Op op) {
  if (group.size() & (group.size() - 1)) return group.shfl(inclusive_scan(group, value, op), group.size() - 1);
  for (unsigned by = group.size() / 2; by; by /= 2) value = op(value, group.shfl_xor(value, by));
  return value;
}

template <class Group, class T> inline void memcpy_async(const Group& group, T* to, const T* from, size_t bytes) {
  for (size_t at = 16 * group.thread_rank(); at < bytes; at += 16 * group.size()) {
    size_t size = min(bytes - at, size_t(16));
    memcpy((char*)to + at, (const char*)from + at, size);
    sanitizer::copy_begun((char*)to + at, size);
  }
  sanitizer::copies_committed();
}
template <class Group, class T> inline void memcpy_async(const Group& group, T* to, size_t room, const T* from, size_t count) {
  memcpy_async(group, to, from, min(room, count) * sizeof(T));
}
template <unsigned Stages, class Group> inline void wait_prior(const Group& group) {
  sanitizer::copies_awaited(Stages);
  group.sync();
}
template <class Group> inline void wait(const Group& group) { wait_prior<0>(group); }

}  // namespace goldendb::groups
