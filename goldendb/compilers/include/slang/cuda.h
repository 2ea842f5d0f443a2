// Mends Slang's CUDA prelude, which it follows.
#pragma once

#include <slang/intrinsics.h>

// The prelude's own has an empty body. The centre of a texel gives that texel under any filter.
template <typename T>
__device__ T goldendb_tex1Dfetch(CUtexObject texture, int x, int level) {
  int width;
  asm("txq.width.b32 %0, [%1];" : "=r"(width) : "l"(texture));
  width = max(width >> level, 1);
  return unsigned(x) < unsigned(width) ? tex1DLod<T>(texture, (x + 0.5f) / width, level) : T();
}
// Older versions give no level.
template <typename T>
__device__ T goldendb_tex1Dfetch(CUtexObject texture, int x) {
  return goldendb_tex1Dfetch<T>(texture, x, 0);
}
#define tex1Dfetch_int goldendb_tex1Dfetch
