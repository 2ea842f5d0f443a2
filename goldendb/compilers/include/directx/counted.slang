// Stands in for RWStructuredBuffer where a shader uses its hidden counter, which Slang has only on DirectX.
struct GoldendbCountedBuffer<T>
{
    RWStructuredBuffer<T> elements;
    RWStructuredBuffer<uint> counter;

    __subscript(uint index) -> T
    {
        [ForceInline] get { return elements[index]; }
        [ForceInline] [nonmutating] set { elements[index] = newValue; }
    }
    T Load(int index) { return elements[index]; }
    void GetDimensions(out uint count, out uint stride) { elements.GetDimensions(count, stride); }
    uint IncrementCounter() { return add(1); }
    uint DecrementCounter() { return add(uint(-1)) - 1; }

    uint add(uint step)
    {
        uint before;
        __target_switch
        {
        case cpp: // its threads run one after another
            before = counter[0];
            counter[0] = before + step;
        default:
            InterlockedAdd(counter[0], step, before);
        }
        return before;
    }
}
