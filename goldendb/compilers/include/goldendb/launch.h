// How goldendb (backends/library.py) calls a shared library, whatever language it was built from.
//
//   an entry:   extern "C" int SYMBOL(goldendb_launch*);   runs the whole grid, or a host function, and returns a status
//   a variable: extern "C" void* SYMBOL();                 returns its address
#pragma once

enum goldendb_status { GOLDENDB_OK, GOLDENDB_FAULT, GOLDENDB_UNSUPPORTED, GOLDENDB_BAD_LAUNCH, GOLDENDB_CALL_FAILED };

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
};
