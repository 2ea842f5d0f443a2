// Rotary position embedding, in place: element i of each head turns with element i + dim / 2.
// One block a token. `stride` floats part one token from the next, so q and k may lie in a fused tensor.
__global__ void rope(float* q, float* k, int stride, const int* __restrict__ positions, int heads, int dim,
                     float base) {
  const int token = blockIdx.x, pairs = dim / 2;
  for (int item = threadIdx.x; item < heads * pairs; item += blockDim.x) {
    const int head = item / pairs, i = item % pairs;
    float sine, cosine;
    sincosf(positions[token] * powf(base, -2.0f * i / dim), &sine, &cosine);

    const auto rotate = [&](float* x) {
      const float a = x[i], b = x[i + pairs];
      x[i] = a * cosine - b * sine;
      x[i + pairs] = a * sine + b * cosine;
    };
    rotate(q + token * stride + head * dim);
    rotate(k + token * stride + head * dim);
  }
}
