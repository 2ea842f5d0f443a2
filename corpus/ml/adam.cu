#include "../common/threads.cuh"

struct AdamConfig {
  float learning_rate, beta1, beta2, epsilon, weight_decay;
  int step;  // from 1
};

// One step of Adam with decoupled weight decay (AdamW).
__global__ void adam(int n, AdamConfig config, const float* __restrict__ gradient,
                     float* __restrict__ weights, float* __restrict__ m, float* __restrict__ v) {
  const float m_bias = 1.0f - powf(config.beta1, static_cast<float>(config.step));
  const float v_bias = 1.0f - powf(config.beta2, static_cast<float>(config.step));

  for (int i = global_thread(); i < n; i += grid_threads()) {
    const float g = gradient[i];
    m[i] = config.beta1 * m[i] + (1.0f - config.beta1) * g;
    v[i] = config.beta2 * v[i] + (1.0f - config.beta2) * g * g;
    const float update = (m[i] / m_bias) / (sqrtf(v[i] / v_bias) + config.epsilon);
    weights[i] -= config.learning_rate * (update + config.weight_decay * weights[i]);
  }
}
