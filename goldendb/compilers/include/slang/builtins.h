// Goes before Slang's C++ prelude, which gives 64-bit numbers to the 32-bit forms of these.
#pragma once

#define __builtin_ctz(bits) (sizeof(bits) > 4 ? __builtin_ctzll(bits) : __builtin_ctz(bits))
#define __builtin_clz(bits) (sizeof(bits) > 4 ? __builtin_clzll(bits) : __builtin_clz(bits))
