// Barriers, atomics and counters, which Slang lacks for C++. A thread runs until its next barrier (see launch.h),
// so plain reads and writes are atomic, and memory is always in order.
module goldendb_groups;

public void GroupMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void DeviceMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void AllMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void GroupMemoryBarrier() {}
public void DeviceMemoryBarrier() {}
public void AllMemoryBarrier() {}

#define FOR_INTEGERS(DEFINE, NAME, RESULT) \
    DEFINE(NAME, int, RESULT) DEFINE(NAME, uint, RESULT) DEFINE(NAME, int64_t, RESULT) DEFINE(NAME, uint64_t, RESULT)

#define FUNCTIONS(NAME, T, RESULT)                                          \
    [ForceInline] public void NAME(__ref T target, T value, out T before) { \
        T old = target;                                                     \
        target = RESULT;                                                    \
        before = old;                                                       \
    }                                                                       \
    [ForceInline] public void NAME(__ref T target, T value) {               \
        T old = target;                                                     \
        target = RESULT;                                                    \
    }

#define COMPARING(NAME, T, RESULT)                                                                          \
    [ForceInline] public void InterlockedCompareExchange(__ref T target, T wanted, T value, out T before) { \
        T old = target;                                                                                     \
        target = RESULT;                                                                                    \
        before = old;                                                                                       \
    }                                                                                                       \
    [ForceInline] public void InterlockedCompareStore(__ref T target, T wanted, T value) {                  \
        T old = target;                                                                                     \
        target = RESULT;                                                                                    \
    }

#define INTERLOCKED(NAME, RESULT)                                    \
    FOR_INTEGERS(FUNCTIONS, NAME, RESULT)                            \
    public extension RWByteAddressBuffer {                           \
        public void NAME(uint address, uint value, out uint old) {   \
            old = Load(address);                                     \
            Store(address, RESULT);                                  \
        }                                                            \
        public void NAME(uint address, uint value) {                 \
            uint old = Load(address);                                \
            Store(address, RESULT);                                  \
        }                                                            \
    }

INTERLOCKED(InterlockedAdd, old + value)
INTERLOCKED(InterlockedAnd, old & value)
INTERLOCKED(InterlockedOr, old | value)
INTERLOCKED(InterlockedXor, old ^ value)
INTERLOCKED(InterlockedMin, min(old, value))
INTERLOCKED(InterlockedMax, max(old, value))
INTERLOCKED(InterlockedExchange, value)
FOR_INTEGERS(COMPARING, unused, (old == wanted ? value : old))

#define METHOD(NAME, RESULT)                                                                  \
    [ForceInline] [mutating] public T NAME(T value, MemoryOrder order = MemoryOrder.Relaxed) { \
        T old = goldendb_value;                                                               \
        goldendb_value = RESULT;                                                              \
        return old;                                                                           \
    }

public struct Atomic<T : __BuiltinArithmeticType> {
    T goldendb_value;

    [ForceInline] public T load(MemoryOrder order = MemoryOrder.Relaxed) { return goldendb_value; }
    [ForceInline] [mutating] public void store(T value, MemoryOrder order = MemoryOrder.Relaxed) { exchange(value); }
    [ForceInline] [mutating] public T increment(MemoryOrder order = MemoryOrder.Relaxed) { return add(T(1)); }
    [ForceInline] [mutating] public T decrement(MemoryOrder order = MemoryOrder.Relaxed) { return sub(T(1)); }
    [ForceInline] [mutating] public T compareExchange(T wanted, T value) {
        return exchange(goldendb_value == wanted ? value : goldendb_value);
    }
    METHOD(exchange, value)
    METHOD(add, old + value)
    METHOD(sub, old - value)
    METHOD(min, (value < old ? value : old))
    METHOD(max, (value > old ? value : old))
}

public extension<T : __BuiltinIntegerType> Atomic<T> {
    METHOD(and, old & value)
    METHOD(or, old | value)
    METHOD(xor, old ^ value)
}

#define COUNTED                                   \
    RWStructuredBuffer<T> goldendb_elements;      \
    RWStructuredBuffer<int> goldendb_counter;     \
    public void GetDimensions(out uint count, out uint stride) { goldendb_elements.GetDimensions(count, stride); }

public struct AppendStructuredBuffer<T> {
    COUNTED
    public void Append(T value) { goldendb_elements[goldendb_counter[0]++] = value; }
}

public struct ConsumeStructuredBuffer<T> {
    COUNTED
    public T Consume() { return goldendb_elements[--goldendb_counter[0]]; }
}
