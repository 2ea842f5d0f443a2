// An unbounded array of buffers, with parameters after it.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type

//TEST_INPUT: array(size=2):name rows
//TEST_INPUT: ubuffer(data=[1 2 3], stride=4):name rows[0]
//TEST_INPUT: ubuffer(data=[40 50], stride=4):name rows[1]
StructuredBuffer<int> rows[];

//TEST_INPUT: set scale = 2
uniform int scale;

//TEST_INPUT: set sums = out ubuffer(count=2, stride=4)
RWStructuredBuffer<int> sums;

[numthreads(2, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    uint count, stride;
    rows[thread.x].GetDimensions(count, stride);
    for (uint i = 0; i < count; ++i) sums[thread.x] += scale * rows[thread.x][i];
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}12{{$}}
// CHECK-NEXT: {{^}}180{{$}}
