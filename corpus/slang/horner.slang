// 2x^2 - 3x + 1, with its coefficients in a constant buffer.
//TEST:COMPARE_COMPUTE:-cpu -output-using-type -compute-dispatch 2,1,1
//TEST:COMPARE_COMPUTE:-vk -output-using-type -compute-dispatch 2,1,1

//TEST_INPUT: cbuffer(data=[2.0 -3.0 1.0]):name Polynomial
cbuffer Polynomial { float a; float b; float c; }

//TEST_INPUT: ubuffer(data=[0.0 0.5 2.0 -1.5], stride=4):out,name values
RWStructuredBuffer<float> values;

[numthreads(2, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    float x = values[thread.x];
    values[thread.x] = (a * x + b) * x + c;
}
