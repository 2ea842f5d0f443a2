// Doubles an image's size with the texture unit's bilinear filter.
Texture2D<float2> source;
SamplerState bilinear;
RWTexture2D<float2> target;
uniform float2 targetSize;

[numthreads(8, 8, 1)]
void upscale(uint3 pixel : SV_DispatchThreadID)
{
    target[pixel.xy] = source.SampleLevel(bilinear, (float2(pixel.xy) + 0.5) / targetSize, 0);
}
