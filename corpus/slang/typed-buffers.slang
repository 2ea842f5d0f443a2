// Swaps red and blue, from half floats into bytes. Both buffers convert their texels.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk

//TEST_INPUT: set source = ubuffer(format=RGBA16Float, stride=2, data=[1.0h 0.25h 0.0h 1.0h  0.0h 2.0h 0.75h 0.25h])
Buffer<float4> source;

//TEST_INPUT: set target = out ubuffer(format=RGBA8Unorm, stride=4, count=2)
[format("rgba8")]
RWBuffer<float4> target;

[numthreads(2, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    target[thread.x] = source[thread.x].bgra;
}

// CHECK: FFFF4000
// CHECK-NEXT: 4000FFBF
