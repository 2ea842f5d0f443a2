// Hides Slang's own Buffer and RWBuffer, whose loads and stores do nothing on CUDA.
// These hold elements of type T, and binding/texels.py converts from and to the buffer's format.
module goldendb_typed_buffers;

public struct Buffer<T = float4> {
    StructuredBuffer<T> goldendb_texels;

    public __subscript(uint index) -> T { [ForceInline] get { return Load(int(index)); } }

    public T Load(int index) {
        uint count;
        GetDimensions(count);
        var texel = __default<T>();
        if (uint(index) < count) texel = goldendb_texels[index];
        return texel;
    }

    public void GetDimensions(out uint count) {
        uint stride;
        goldendb_texels.GetDimensions(count, stride);
    }
}

public struct RWBuffer<T = float4> {
    RWStructuredBuffer<T> goldendb_texels;

    public __subscript(uint index) -> T {
        [ForceInline] get { return Load(int(index)); }

        [ForceInline] [nonmutating] set {
            uint count;
            GetDimensions(count);
            if (index < count) goldendb_texels[index] = newValue;
        }

        [ForceInline] [nonmutating] ref { return goldendb_texels[index]; }
    }

    public T Load(int index) {
        uint count;
        GetDimensions(count);
        var texel = __default<T>();
        if (uint(index) < count) texel = goldendb_texels[index];
        return texel;
    }

    public void GetDimensions(out uint count) {
        uint stride;
        goldendb_texels.GetDimensions(count, stride);
    }
}
