// One thread appends the primes below 12, after an element that is already there.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

//TEST_INPUT: ubuffer(data=[99 0 0 0 0 0], stride=4, counter=1):out,name primes
AppendStructuredBuffer<int> primes;

[numthreads(1, 1, 1)]
void computeMain()
{
    for (int n = 2; n < 12; ++n)
    {
        bool prime = true;
        for (int divisor = 2; divisor < n; ++divisor) prime = prime && n % divisor != 0;
        if (prime) primes.Append(n);
    }
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}99{{$}}
// CHECK-NEXT: {{^}}2{{$}}
// CHECK-NEXT: {{^}}3{{$}}
// CHECK-NEXT: {{^}}5{{$}}
// CHECK-NEXT: {{^}}7{{$}}
// CHECK-NEXT: {{^}}11{{$}}
