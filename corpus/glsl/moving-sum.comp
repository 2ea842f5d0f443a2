#version 450
// Each output is the sum of the last TAPS samples, times a gain.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int TAPS = 3;

layout(binding = 0) readonly buffer Samples { int samples[]; };
layout(binding = 1) writeonly buffer Sums { int sums[]; };
layout(push_constant) uniform Arguments { int count; int gain; } arguments;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= arguments.count) return;
    int sum = 0;
    for (int j = max(i - TAPS + 1, 0); j <= i; j++) sum += samples[j];
    sums[i] = arguments.gain * sum;
}
