// How goldendb (backends/library.py) calls a shared library, whatever language it was built from.
//
//   an entry:   extern "C" int SYMBOL(goldendb_launch*);   runs the whole grid, or a host function, and returns a status
//   a variable: extern "C" void* SYMBOL();                 returns its address
#pragma once

enum goldendb_status { GOLDENDB_OK, GOLDENDB_FAULT, GOLDENDB_UNSUPPORTED, GOLDENDB_BAD_LAUNCH, GOLDENDB_CALL_FAILED };

enum goldendb_region_trait {
  GOLDENDB_READ_ONLY = 1,
  GOLDENDB_UNSET = 2,     // nothing has written it yet
  GOLDENDB_VARIABLE = 4,  // its start counts from the library's
  GOLDENDB_SHARED = 8,    // its start counts from that of the static shared memory
  GOLDENDB_IGNORED = 16,
};

struct goldendb_region {
  unsigned long long start, size, margin, traits;
};

// Bytes on which a race was seen. They are known by a hash of their region and offset, and of their block if shared.
struct goldendb_contested {
  unsigned long long hazard, bytes, writer;
};

// What a sanitized build is told (backends/cpu/sanitizer.py), and then its answers.
struct goldendb_watch {
  const goldendb_region* regions;
  unsigned long long region_count, most_work;
  unsigned long long garbage, garbage_place;  // the byte that a read of unset memory gets at one place, or at all
  const goldendb_contested* spoiled;          // with these, it is the reads of them that get it, but for a writer's own
  unsigned long long spoiled_count;
  unsigned long long is_cut_short, relies_on_fences;  // the second: to order two accesses
  unsigned long long blocks_checked, blocks;          // of its last grid
  unsigned long long stored;  // a hash of all the values that went to global memory
  const goldendb_contested* contested;
  unsigned long long contested_count;
  const char* report;  // JSON
};

struct goldendb_launch {
  unsigned grid[3], block[3];
  unsigned shared_bytes;
  unsigned cooperative;
  // Not zero for a repeat that should take blocks and warps in another order, so that races show.
  unsigned reorder;
  void** parameters;  // each points to one argument's bytes, aligned to 64
  char message[512];  // the reason for any status but GOLDENDB_OK
  unsigned poison;    // the byte that a host function's fresh allocations hold
  char result[8];     // the number that it returned
  goldendb_watch* watch;
};
