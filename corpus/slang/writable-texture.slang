// Writes a texture, and reads it back transposed.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

//TEST_INPUT: RWTexture2D(format=R32Sint, size=2, content=one, mipMaps=1):name canvas
RWTexture2D<int> canvas;

//TEST_INPUT: set result = out ubuffer(count=4, stride=4)
RWStructuredBuffer<int> result;

[numthreads(2, 2, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    canvas[thread.xy] = canvas[thread.xy] + int(10 * thread.y + thread.x);
    AllMemoryBarrierWithGroupSync();
    result[2 * thread.y + thread.x] = canvas[thread.yx];
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}1{{$}}
// CHECK-NEXT: {{^}}11{{$}}
// CHECK-NEXT: {{^}}2{{$}}
// CHECK-NEXT: {{^}}12{{$}}
