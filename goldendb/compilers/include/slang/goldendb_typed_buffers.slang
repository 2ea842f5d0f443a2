// Hides Slang's own Buffer and RWBuffer, whose loads and stores do nothing on CUDA.
// These hold elements of type T, and binding/texels.py converts from and to the buffer's format.
// Their layout changes nothing on CUDA and C++, and no real buffer has it, so it marks them in reflection.
module goldendb_typed_buffers;

public typealias Buffer<T = float4> = StructuredBuffer<T, DefaultPushConstantDataLayout>;
public typealias RWBuffer<T = float4> = RWStructuredBuffer<T, DefaultPushConstantDataLayout>;

#define WITHOUT_STRIDE(BUFFER)                                    \
    public extension<T> BUFFER<T, DefaultPushConstantDataLayout> { \
        public void GetDimensions(out uint count) {               \
            uint stride;                                          \
            GetDimensions(count, stride);                         \
        }                                                         \
    }

WITHOUT_STRIDE(StructuredBuffer)
WITHOUT_STRIDE(RWStructuredBuffer)
