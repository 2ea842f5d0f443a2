// Moves particles that it reaches through a device address in its push constants.
struct Particle { float3 position; float3 velocity; }
struct Step { Particle* particles; uint count; float seconds; }

[[vk::push_constant]]
ConstantBuffer<Step> step;

[numthreads(64, 1, 1)]
void drift(uint3 thread : SV_DispatchThreadID)
{
    if (thread.x < step.count)
        step.particles[thread.x].position += step.seconds * step.particles[thread.x].velocity;
}
