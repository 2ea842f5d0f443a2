#include "../common/reduce.cuh"

namespace flash {

// o = softmax(scale * q k^T) v over [heads][tokens][HeadDim], without storing the scores: keys and values
// pass through shared memory a tile at a time, while each thread keeps a running softmax for one query.
// A block has Tile threads, and blockIdx.y is the head.
template <int HeadDim, int Tile>
__global__ void attention(int tokens, float scale, bool causal, const float* __restrict__ q,
                          const float* __restrict__ k, const float* __restrict__ v, float* __restrict__ o) {
  __shared__ float k_tile[Tile * HeadDim];
  __shared__ float v_tile[Tile * HeadDim];
  const int head = blockIdx.y * tokens * HeadDim;
  const int token = global_thread();
  const bool active = token < tokens;

  float query[HeadDim], weighted[HeadDim] = {};
  for (int d = 0; d < HeadDim; ++d) query[d] = active ? scale * q[head + token * HeadDim + d] : 0.0f;
  float peak = kLowestFloat, sum = 0.0f;

  const int end = causal ? min(tokens, static_cast<int>(blockIdx.x + 1) * Tile) : tokens;
  for (int start = 0; start < end; start += Tile) {
    const int loaded = min(Tile, end - start);
    for (int i = threadIdx.x; i < loaded * HeadDim; i += Tile) {
      k_tile[i] = k[head + start * HeadDim + i];
      v_tile[i] = v[head + start * HeadDim + i];
    }
    __syncthreads();

    const int visible = causal ? min(loaded, token - start + 1) : loaded;
    for (int j = 0; j < visible; ++j) {
      float score = 0.0f;
      for (int d = 0; d < HeadDim; ++d) score += query[d] * k_tile[j * HeadDim + d];
      const float new_peak = fmaxf(peak, score);
      const float rescale = expf(peak - new_peak), weight = expf(score - new_peak);
      sum = sum * rescale + weight;
      for (int d = 0; d < HeadDim; ++d)
        weighted[d] = weighted[d] * rescale + weight * v_tile[j * HeadDim + d];
      peak = new_peak;
    }
    __syncthreads();
  }

  if (!active) return;
  for (int d = 0; d < HeadDim; ++d) o[head + token * HeadDim + d] = weighted[d] / sum;
}

}  // namespace flash
