#include "../common/reduce.cuh"

// Each row's loss, and its gradient with respect to the logits. One warp a row.
// A row with a negative label is padding, and gets zeros.
__global__ void cross_entropy(int rows, int classes, const float* __restrict__ logits,
                              const long long* __restrict__ labels, float* __restrict__ loss,
                              float* __restrict__ gradient) {
  const int row = global_thread() / kWarpSize;
  if (row >= rows) return;  // whole warps leave together
  logits += row * classes;
  gradient += row * classes;
  const long long label = labels[row];

  float peak = kLowestFloat;
  for (int i = lane_id(); i < classes; i += kWarpSize) peak = fmaxf(peak, logits[i]);
  peak = warp_reduce(peak, Max{});

  float sum = 0.0f;
  for (int i = lane_id(); i < classes; i += kWarpSize) sum += expf(logits[i] - peak);
  sum = warp_reduce(sum, Sum{});

  if (lane_id() == 0) loss[row] = label < 0 ? 0.0f : logf(sum) + (peak - logits[label]);
  for (int i = lane_id(); i < classes; i += kWarpSize)
    gradient[i] = label < 0 ? 0.0f : expf(logits[i] - peak) / sum - (i == label);
}
