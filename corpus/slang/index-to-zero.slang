// With this macro, an index that is out of range becomes zero.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type -xslang -DSLANG_ENABLE_BOUND_ZERO_INDEX

//TEST_INPUT: set table = ubuffer(data=[11 22 33], stride=4)
StructuredBuffer<int> table;

//TEST_INPUT: set indices = out ubuffer(data=[2 3 100000 1], stride=4)
RWStructuredBuffer<int> indices;

[numthreads(4, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    indices[thread.x] = table[indices[thread.x]];
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}33{{$}}
// CHECK-NEXT: {{^}}11{{$}}
// CHECK-NEXT: {{^}}11{{$}}
// CHECK-NEXT: {{^}}22{{$}}
