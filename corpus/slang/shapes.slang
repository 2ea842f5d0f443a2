// Dynamic dispatch over a buffer of interface values.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

[anyValueSize(16)]
interface IShape { float area(); }

struct Square : IShape { float side; float area() { return side * side; } }
struct Triangle : IShape { float base; float height; float area() { return base * height / 2; } }

//TEST_INPUT: type_conformance Square:IShape = 3
//TEST_INPUT: type_conformance Triangle:IShape = 7
//TEST_INPUT: set shapes = new StructuredBuffer<IShape>[new Triangle{3.0, 5.0}, new Square{side: 4.0}]
StructuredBuffer<IShape> shapes;

//TEST_INPUT: set areas = out ubuffer(count=2, stride=4)
RWStructuredBuffer<float> areas;

[numthreads(2, 1, 1)]
void computeMain(uint3 thread : SV_DispatchThreadID)
{
    areas[thread.x] = shapes[thread.x].area();
}

// CHECK: type: float
// CHECK-NEXT: {{^}}7.500000{{$}}
// CHECK-NEXT: {{^}}16.000000{{$}}
