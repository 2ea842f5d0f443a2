// The same four numbers as a row-major and as a column-major matrix: two cases, and a numbered file.
//TEST:COMPARE_COMPUTE:-cpu -output-using-type
//TEST:COMPARE_COMPUTE:-cpu -output-using-type -xslang -matrix-layout-column-major
//TEST:COMPARE_COMPUTE:-cuda -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=COLUMNS):-cuda -output-using-type -xslang -matrix-layout-column-major
//TEST:COMPARE_COMPUTE:-vk -output-using-type

//TEST_INPUT: set transform = ubuffer(data=[1.0 2.0 3.0 4.0], stride=16)
StructuredBuffer<float2x2> transform;

//TEST_INPUT: set product = out ubuffer(count=1, stride=8)
RWStructuredBuffer<float2> product;

[numthreads(1, 1, 1)]
void computeMain()
{
    product[0] = mul(transform[0], float2(10, 1));
}

// COLUMNS: 13.000000
// COLUMNS-NEXT: 24.000000
