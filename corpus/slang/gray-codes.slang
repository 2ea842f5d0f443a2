// Imports a module from a folder. The module is part of the kernel's hash.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

import bits.gray_code;

//TEST_INPUT: ubuffer(data=[0 0 0 0 0 0], stride=4):out
RWStructuredBuffer<uint> codes;

[numthreads(6, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    codes[thread.x] = toGray(thread.x);
}

// CHECK: type: uint32_t
// CHECK-NEXT: {{^}}0{{$}}
// CHECK-NEXT: {{^}}1{{$}}
// CHECK-NEXT: {{^}}3{{$}}
// CHECK-NEXT: {{^}}2{{$}}
// CHECK-NEXT: {{^}}6{{$}}
// CHECK-NEXT: {{^}}7{{$}}
