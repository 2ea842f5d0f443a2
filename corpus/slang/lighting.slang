// Nested parameter blocks, and parameters of the entry point.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

struct Material { float3 albedo; StructuredBuffer<float> exposure; }
struct Scene { float3 light; ParameterBlock<Material> material; }

//TEST_INPUT: set scene = new Scene{ light: {2.0, 4.0, 8.0} }
//TEST_INPUT: set scene.material = new{ {0.5, 0.25, 1.0}, ubuffer(data=[3.0], stride=4) }
ParameterBlock<Scene> scene;

//TEST_INPUT: set ambient = 0.5
//TEST_INPUT: set color = out ubuffer(count=3, stride=4)
[numthreads(3, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID, uniform float ambient, uniform RWStructuredBuffer<float> color)
{
    float3 lit = scene.light * scene.material.albedo * scene.material.exposure[0];
    color[thread.x] = lit[thread.x] + ambient;
}

// CHECK: type: float
// CHECK-NEXT: {{^}}3.500000{{$}}
// CHECK-NEXT: {{^}}3.500000{{$}}
// CHECK-NEXT: {{^}}24.500000{{$}}
