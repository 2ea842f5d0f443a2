// Barriers and atomics, which Slang lacks for C++. A thread runs until its next barrier (see launch.h),
// so plain reads and writes are atomic, and memory is always in order.
module goldendb_groups;

public void GroupMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void DeviceMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void AllMemoryBarrierWithGroupSync() { __intrinsic_asm "goldendb::barrier()"; }
public void GroupMemoryBarrier() {}
public void DeviceMemoryBarrier() {}
public void AllMemoryBarrier() {}

#define ATOMIC(NAME, T, RESULT)                                                  \
    [ForceInline] public void NAME(__ref T target, T value, out T before) {      \
        T old = target;                                                          \
        target = RESULT;                                                         \
        before = old;                                                            \
    }                                                                            \
    [ForceInline] public void NAME(__ref T target, T value) {                    \
        T old = target;                                                          \
        target = RESULT;                                                         \
    }

#define ATOMICS(T)                                                                                        \
    ATOMIC(InterlockedAdd, T, old + value)                                                                \
    ATOMIC(InterlockedAnd, T, old & value)                                                                \
    ATOMIC(InterlockedOr, T, old | value)                                                                 \
    ATOMIC(InterlockedXor, T, old ^ value)                                                                \
    ATOMIC(InterlockedMin, T, min(old, value))                                                            \
    ATOMIC(InterlockedMax, T, max(old, value))                                                            \
    ATOMIC(InterlockedExchange, T, value)                                                                 \
    [ForceInline] public void InterlockedCompareExchange(__ref T target, T wanted, T value, out T before) { \
        T old = target;                                                                                   \
        if (old == wanted) target = value;                                                                \
        before = old;                                                                                     \
    }                                                                                                     \
    [ForceInline] public void InterlockedCompareStore(__ref T target, T wanted, T value) {                \
        if (target == wanted) target = value;                                                             \
    }

ATOMICS(int)
ATOMICS(uint)
ATOMICS(int64_t)
ATOMICS(uint64_t)
