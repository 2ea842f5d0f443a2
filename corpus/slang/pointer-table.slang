// A buffer that holds the addresses of two others.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

//TEST_INPUT: set tens = ubuffer(data=[10 20], stride=4)
//TEST_INPUT: set hundreds = ubuffer(data=[300 400], stride=4)
//TEST_INPUT: set table = ubuffer(data=[hundreds tens], stride=8)
uniform int* tens;
uniform int* hundreds;
uniform int** table;

//TEST_INPUT: set total = out ubuffer(count=1, stride=4)
RWStructuredBuffer<int> total;

[numthreads(1, 1, 1)]
void computeMain()
{
    total[0] = table[0][1] + table[1][0];
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}410{{$}}
