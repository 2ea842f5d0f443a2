#include "../common/threads.cuh"

struct Body {
  float3 position;
  float mass;
  float3 velocity;
  int id;
};

// One semi-implicit Euler step of softened gravity between all pairs, with G = 1.
// The block needs a float4 of shared memory for each thread.
__global__ void nbody_step(int n, float dt, float softening, const Body* __restrict__ bodies,
                           Body* __restrict__ moved) {
  extern __shared__ float4 sources[];  // position, and mass in w
  const int i = global_thread();
  Body body = bodies[min(i, n - 1)];  // spare threads stay to load tiles
  float3 pull = make_float3(0.0f, 0.0f, 0.0f);

  for (int start = 0; start < n; start += blockDim.x) {
    const int count = min(static_cast<int>(blockDim.x), n - start);
    if (threadIdx.x < count) {
      const Body& other = bodies[start + threadIdx.x];
      sources[threadIdx.x] = make_float4(other.position.x, other.position.y, other.position.z, other.mass);
    }
    __syncthreads();
    for (int j = 0; j < count; ++j) {
      const float4 source = sources[j];
      const float dx = source.x - body.position.x;
      const float dy = source.y - body.position.y;
      const float dz = source.z - body.position.z;
      const float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening * softening);
      const float strength = source.w * inverse * inverse * inverse;
      pull.x += strength * dx;
      pull.y += strength * dy;
      pull.z += strength * dz;
    }
    __syncthreads();
  }

  body.velocity.x += dt * pull.x;
  body.velocity.y += dt * pull.y;
  body.velocity.z += dt * pull.z;
  body.position.x += dt * body.velocity.x;
  body.position.y += dt * body.velocity.y;
  body.position.z += dt * body.velocity.z;
  if (i < n) moved[i] = body;
}
