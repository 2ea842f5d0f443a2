// Reads gradients from every shape of texture. At size 4 the channels step by 85/255.
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-cpu -output-using-type
//TEST:COMPARE_COMPUTE(filecheck-buffer=CHECK):-vk -output-using-type

//TEST_INPUT: Texture1D(size=4, content=gradient, mipMaps=2):name line
//TEST_INPUT: Texture2D(size=4, content=gradient, mipMaps=2):name image
//TEST_INPUT: Texture3D(size=4, content=gradient, mipMaps=1):name volume
//TEST_INPUT: Texture2D(size=4, content=chessboard, arrayLength=3):name layers
//TEST_INPUT: TextureCube(size=4, content=gradient, mipMaps=1):name cube
//TEST_INPUT: Sampler(filteringMode=point):name nearest
Texture1D<float4> line;
Texture2D<float4> image;
Texture3D<float4> volume;
Texture2DArray<float4> layers;
TextureCube<float4> cube;
SamplerState nearest;

//TEST_INPUT: set bytes = out ubuffer(count=8, stride=4)
RWStructuredBuffer<int> bytes;

int toByte(float value) { return int(value * 255 + 0.5); }

[numthreads(1, 1, 1)]
void computeMain()
{
    bytes[0] = toByte(line.SampleLevel(nearest, 0.6, 0).r);
    bytes[1] = toByte(image[uint2(1, 2)].r);
    bytes[2] = toByte(image[uint2(1, 2)].g);
    bytes[3] = toByte(image.Load(int3(1, 0, 1)).r);
    bytes[4] = toByte(volume[uint3(0, 0, 2)].b);
    bytes[5] = toByte(layers[uint3(3, 3, 2)].r);
    bytes[6] = toByte(image.SampleLevel(nearest, float2(1.3, 0), 0).r);
    bytes[7] = toByte(cube.SampleLevel(nearest, float3(-0.25, 0, 1), 0).r);
}

// CHECK: type: int32_t
// CHECK-NEXT: {{^}}170{{$}}
// CHECK-NEXT: {{^}}85{{$}}
// CHECK-NEXT: {{^}}170{{$}}
// CHECK-NEXT: {{^}}255{{$}}
// CHECK-NEXT: {{^}}170{{$}}
// CHECK-NEXT: {{^}}255{{$}}
// CHECK-NEXT: {{^}}85{{$}}
// CHECK-NEXT: {{^}}85{{$}}
