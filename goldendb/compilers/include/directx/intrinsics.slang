// Intrinsics that Slang lacks, or gives another meaning than DirectX does.
// Each paragraph is added to a shader that calls the function named on its first line.

// abs: Slang's SPIR-V takes unsigned numbers for signed ones.
#define GOLDENDB_ABS(T) \
    T abs(T x) { return x; } \
    vector<T, N> abs<let N : int>(vector<T, N> x) { return x; }
GOLDENDB_ABS(uint16_t) GOLDENDB_ABS(uint) GOLDENDB_ABS(uint64_t)

// sign
#define GOLDENDB_SIGN(T) \
    int sign(T x) { return int(x != 0); } \
    vector<int, N> sign<let N : int>(vector<T, N> x) { return vector<int, N>(x != vector<T, N>(0)); }
GOLDENDB_SIGN(uint16_t) GOLDENDB_SIGN(uint) GOLDENDB_SIGN(uint64_t)

// mad: Slang makes a floating-point instruction of it.
#define GOLDENDB_MAD(T) \
    T mad(T a, T b, T c) { return a * b + c; } \
    vector<T, N> mad<let N : int>(vector<T, N> a, vector<T, N> b, vector<T, N> c) { return a * b + c; }
GOLDENDB_MAD(int16_t) GOLDENDB_MAD(int) GOLDENDB_MAD(int64_t)
GOLDENDB_MAD(uint16_t) GOLDENDB_MAD(uint) GOLDENDB_MAD(uint64_t)

// firstbitlow: the result has 32 bits, whatever the argument has.
#define GOLDENDB_FIRSTBITLOW(T) \
    uint firstbitlow(T x) { return firstbitlow(uint(x)); } \
    vector<uint, N> firstbitlow<let N : int>(vector<T, N> x) { return firstbitlow(vector<uint, N>(x)); }
GOLDENDB_FIRSTBITLOW(int16_t) GOLDENDB_FIRSTBITLOW(uint16_t)

// firstbithigh
#define GOLDENDB_FIRSTBITHIGH(T, WIDE) \
    uint firstbithigh(T x) { return uint(firstbithigh(WIDE(x))); } \
    vector<uint, N> firstbithigh<let N : int>(vector<T, N> x) { \
        return vector<uint, N>(firstbithigh(vector<WIDE, N>(x))); \
    }
GOLDENDB_FIRSTBITHIGH(int16_t, int) GOLDENDB_FIRSTBITHIGH(uint16_t, uint)

// countbits: Vulkan counts only in 32-bit numbers.
uint countbits(uint64_t x) { return countbits(uint(x)) + countbits(uint(x >> 32)); }
uint countbits(int64_t x) { return countbits(uint64_t(x)); }
#define GOLDENDB_COUNTBITS(T) \
    vector<uint, N> countbits<let N : int>(vector<T, N> x) { \
        return countbits(vector<uint, N>(x)) + countbits(vector<uint, N>(x >> 32)); \
    }
GOLDENDB_COUNTBITS(int64_t) GOLDENDB_COUNTBITS(uint64_t)

// asdouble
vector<double, N> asdouble<let N : int>(vector<uint, N> low, vector<uint, N> high)
{
    vector<double, N> result;
    for (int i = 0; i < N; i++)
        result[i] = asdouble(low[i], high[i]);
    return result;
}

// asuint
void asuint<let N : int>(vector<double, N> x, out vector<uint, N> low, out vector<uint, N> high)
{
    vector<uint64_t, N> bits;
    for (int i = 0; i < N; i++)
        bits[i] = bit_cast<uint64_t>(x[i]);
    low = vector<uint, N>(bits);
    high = vector<uint, N>(bits >> 32);
}

// AddUint64: each pair of words is a number, the low word first.
uint2 AddUint64(uint2 a, uint2 b) { return uint2(a.x + b.x, a.y + b.y + uint(a.x + b.x < a.x)); }
uint4 AddUint64(uint4 a, uint4 b) { return uint4(AddUint64(a.xy, b.xy), AddUint64(a.zw, b.zw)); }

// SampleBias: with a least level of detail, Slang has only the form that needs sparse residency.
__generic<T : ITexelElement> extension Texture2D<T>
{
    [ForceInline] T SampleBias(SamplerState s, float2 at, float bias, constexpr int2 offset, float least)
    {
        return spirv_asm {
            OpCapability MinLod;
            %both : __sampledImageType(this) = OpSampledImage $this $s;
            %texel : __sampledType(T) = OpImageSampleImplicitLod %both $at Bias|ConstOffset|MinLod $bias $offset $least;
            __truncate $$T result __sampledType(T) %texel
        };
    }
}

// SampleCmp: likewise.
__generic<T : ITexelElement> extension Texture2D<T>
{
    [ForceInline] float SampleCmp(SamplerComparisonState s, float2 at, float value, constexpr int2 offset, float least)
    {
        return spirv_asm {
            OpCapability MinLod;
            %both : __sampledImageType(this) = OpSampledImage $this $s;
            result : $$float = OpImageSampleDrefImplicitLod %both $at $value ConstOffset|MinLod $offset $least
        };
    }
}
