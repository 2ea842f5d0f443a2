// A program with a template, a constant that it sets, a struct that holds a pointer, and a loop.
#include <cstdio>

__constant__ float weights[3];
__constant__ float bias = 1;
struct Span { float* data; int count; };

__global__ void smooth(const float* x, float* y, int n) {
  int i = threadIdx.x;
  if (i > 0 && i < n - 1) y[i] = weights[0] * x[i - 1] + weights[1] * x[i] + weights[2] * x[i + 1];
}
namespace ops {
template <class T> __global__ void count_up(T* x) { x[threadIdx.x] = threadIdx.x; }
}
__global__ void shift(Span span) { span.data[threadIdx.x % span.count] += bias; }

int main() {
  float *x, *y, host[64] = {0.25f, 0.5f, 0.25f};
  cudaMalloc(&x, sizeof host), cudaMalloc(&y, sizeof host);
  cudaMemset(x, 0, sizeof host), cudaMemset(y, 0, sizeof host);
  cudaMemcpyToSymbol(weights, host, sizeof weights);
  ops::count_up<<<1, 64>>>(x);
  smooth<<<1, 64>>>(x, y, 64);
  for (int step = 0; step < 12; ++step) shift<<<1, 64>>>({y, 64});
  cudaMemcpy(host, y, sizeof host, cudaMemcpyDeviceToHost);
  printf("%g\n", host[5]);
}
