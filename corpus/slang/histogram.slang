// Counts the squares of 0 to 63 by their remainder modulo 5.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type -compute-dispatch 4,1,1
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type -compute-dispatch 4,1,1

//TEST_INPUT: set bins = out ubuffer(count=5, stride=4)
RWStructuredBuffer<uint> bins;

[numthreads(16, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    InterlockedAdd(bins[thread.x * thread.x % 5], 1);
}

// CHECK: type: uint32_t
// CHECK-NEXT: {{^}}13{{$}}
// CHECK-NEXT: {{^}}25{{$}}
// CHECK-NEXT: {{^}}0{{$}}
// CHECK-NEXT: {{^}}0{{$}}
// CHECK-NEXT: {{^}}26{{$}}
