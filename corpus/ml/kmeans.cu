// One step of Lloyd's algorithm. Build with -DDIMS=<coordinates a point>.
#include "../common/reduce.cuh"

// One thread a point. The first of equally near centroids wins.
__global__ void assign(int n, int clusters, const float* __restrict__ points,
                       const float* __restrict__ centroids, int* __restrict__ labels) {
  const int i = global_thread();
  if (i >= n) return;
  int nearest = 0;
  float least = 0.0f;
  for (int cluster = 0; cluster < clusters; ++cluster) {
    float squared = 0.0f;
    for (int d = 0; d < DIMS; ++d) {
      const float delta = points[i * DIMS + d] - centroids[cluster * DIMS + d];
      squared += delta * delta;
    }
    if (cluster == 0 || squared < least) {
      nearest = cluster;
      least = squared;
    }
  }
  labels[i] = nearest;
}

// One block a cluster, which needs no float atomics. An empty cluster keeps its centroid.
__global__ void update(int n, const float* __restrict__ points, const int* __restrict__ labels,
                       float* __restrict__ centroids) {
  const int cluster = blockIdx.x;
  float sums[DIMS] = {};
  int members = 0;
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    if (labels[i] != cluster) continue;
    ++members;
    for (int d = 0; d < DIMS; ++d) sums[d] += points[i * DIMS + d];
  }
  members = block_reduce(members, Sum{});
  for (int d = 0; d < DIMS; ++d) {
    const float sum = block_reduce(sums[d], Sum{});
    if (threadIdx.x == 0 && members > 0) centroids[cluster * DIMS + d] = sum / members;
  }
}
