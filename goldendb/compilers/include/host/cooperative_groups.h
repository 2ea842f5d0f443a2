#pragma once

#include <stdint.h>  // as the real one does
namespace cooperative_groups {
using namespace ::goldendb_groups;
}
