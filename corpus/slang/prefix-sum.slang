// An inclusive scan in group memory.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

//TEST_INPUT: set values = out ubuffer(data=[3 1 4 1 5 9 2 6], stride=4)
RWStructuredBuffer<int> values;

groupshared int partial[8];

[numthreads(8, 1, 1)]
void computeMain(uint lane : SV_GroupIndex)
{
    partial[lane] = values[lane];
    for (uint reach = 1; reach < 8; reach *= 2)
    {
        GroupMemoryBarrierWithGroupSync();
        int earlier = 0;
        if (lane >= reach) earlier = partial[lane - reach];
        GroupMemoryBarrierWithGroupSync();
        partial[lane] += earlier;
    }
    values[lane] = partial[lane];
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}3{{$}}
// CHECK-NEXT: {{^}}4{{$}}
// CHECK-NEXT: {{^}}8{{$}}
// CHECK-NEXT: {{^}}9{{$}}
// CHECK-NEXT: {{^}}14{{$}}
// CHECK-NEXT: {{^}}23{{$}}
// CHECK-NEXT: {{^}}25{{$}}
// CHECK-NEXT: {{^}}31{{$}}
