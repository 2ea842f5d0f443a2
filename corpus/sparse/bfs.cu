// Breadth-first search of a graph in compressed sparse rows. `distance` starts as -1 everywhere, and
// `sizes`, which counts the vertices at each distance, as 0.
#include "../common/threads.cuh"

__global__ void bfs_start(int source, int* frontier, int* sizes, int* distance) {
  frontier[0] = source;
  sizes[0] = 1;
  distance[source] = 0;
}

// Finds the vertices at distance `hop`. The order of `next` varies, but no distance depends on it.
__global__ void bfs_expand(int hop, const int* __restrict__ row_offsets, const int* __restrict__ columns,
                           const int* __restrict__ frontier, int* __restrict__ next, int* sizes,
                           int* distance) {
  for (int i = global_thread(); i < sizes[hop - 1]; i += grid_threads()) {
    const int vertex = frontier[i];
    for (int edge = row_offsets[vertex]; edge < row_offsets[vertex + 1]; ++edge) {
      const int neighbour = columns[edge];
      if (atomicCAS(&distance[neighbour], -1, hop) == -1) next[atomicAdd(&sizes[hop], 1)] = neighbour;
    }
  }
}
