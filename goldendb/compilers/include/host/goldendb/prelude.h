// All of CUDA that the host build knows. It is precompiled, so it comes before any of the user's macros;
// the headers with CUDA's names only add the names that a file may claim for itself.
#pragma once

// First, since it changes what <math.h> defines.
#include "device/libm.h"

// A type that the host lacks must stay undeclared, since that is how the code which uses it is found.
#define GOLDENDB_LACKS_FLOAT4

#include <ctype.h>
#include <fenv.h>
#include <float.h>
#include <goldendb/launch.h>
#include <goldendb/signature.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <limits>
#include <new>
#include <type_traits>
#include <utility>

#include "runtime.h"
// In the order in which they need each other.
#include "device/vector_types.h"
#include "device/execution.h"
#include "device/rounding.h"
#include "device/math.h"
#include "device/complex.h"
#include "device/integer.h"
#include "device/half.h"
#include "device/fp8.h"
#include "device/warp.h"
#include "device/wmma.h"
#include "device/atomics.h"
#include "device/groups.h"
#include "device/runtime_api.h"
#include "wrapper.h"
// Last, so that the headers above are plain C++.
#include "device/keywords.h"

#include <assert.h>
