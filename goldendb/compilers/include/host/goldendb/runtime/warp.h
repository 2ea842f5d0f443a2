// Decides which waiting lanes of a warp may go on, once none of them is ready.
#pragma once

#include "../matrix.h"
#include "state.h"

namespace goldendb {
namespace {

// What a shuffle reads from a lane that takes no part is undefined, so a repeat gets something else.
u64 undefined_value() { return reversed ? 0x7B7B7B7B7B7B7B7B : 0; }

u64 combine(WarpOp op, u64 total, u64 value, unsigned lane) {
  switch (op) {
    case WarpOp::kBallot: return total | value << lane;
    case WarpOp::kAdd: return total + value;
    case WarpOp::kMin: return (long long)value < (long long)total ? value : total;
    case WarpOp::kMax: return (long long)value > (long long)total ? value : total;
    case WarpOp::kAnd: return total & value;
    case WarpOp::kOr: return total | value;
    default: return total ^ value;
  }
}

// Each lane's value points to its part of the operands, and its sums take the result.
void multiply_matrices(Thread* lanes) {
  auto part = [&](int lane) -> MatrixProduct& { return *reinterpret_cast<MatrixProduct*>(lanes[lane].value); };
  const MatrixShape shape = part(0).shape;
  double a[1024], b[1024];  // both with k as the inner dimension
  for (int lane = 0; lane < 32; ++lane) {
    for (int index = 0; index < shape.per_lane(Operand::kA); ++index) {
      Cell cell = shape.cell(Operand::kA, lane, index);
      a[cell.row * shape.k + cell.column] = part(lane).a[index];
    }
    for (int index = 0; index < shape.per_lane(Operand::kB); ++index) {
      Cell cell = shape.cell(Operand::kB, lane, index);
      b[cell.column * shape.k + cell.row] = part(lane).b[index];
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int index = 0; index < shape.per_lane(Operand::kSum); ++index) {
      Cell cell = shape.cell(Operand::kSum, lane, index);
      const double *row = a + cell.row * shape.k, *column = b + cell.column * shape.k;
      double sum = part(lane).sums[index];
      for (int k = 0; k < shape.k; ++k) {
        if (part(0).is_xor) sum += row[k] != column[k];
        else sum = shape.k == 4 ? __builtin_fma(row[k], column[k], sum) : sum + row[k] * column[k];  // only doubles have 4
      }
      part(lane).sums[index] = sum;
    }
  }
}

void complete_collective(Thread* lanes, unsigned group) {
  unsigned first = __builtin_ctz(group);
  WarpOp op = lanes[first].op;
  if (op == WarpOp::kSync) return;
  if (op == WarpOp::kProduct) {
    if (group == ~0u) return multiply_matrices(lanes);
    return for_lanes(group, [&](unsigned lane) { lanes[lane].value = 0; });
  }
  u64 values[32] = {};
  for_lanes(group, [&](unsigned lane) { values[lane] = lanes[lane].value; });
  if (op == WarpOp::kShuffle) {
    for_lanes(group, [&](unsigned lane) {
      unsigned source = lanes[lane].source_lane;
      lanes[lane].value = group >> source & 1 ? values[source] : undefined_value();
    });
  } else if (op == WarpOp::kMatch) {
    for_lanes(group, [&](unsigned lane) {
      lanes[lane].value = 0;
      for_lanes(group, [&](unsigned other) { lanes[lane].value |= u64(values[other] == values[lane]) << other; });
    });
  } else {
    u64 total = op == WarpOp::kBallot ? values[first] << first : values[first];
    for_lanes(group & (group - 1), [&](unsigned lane) { total = combine(op, total, values[lane], lane); });
    for_lanes(group, [&](unsigned lane) { lanes[lane].value = total; });
  }
}

// A collective is complete when all the live lanes of its mask wait in the same operation.
void release_collectives(Warp& warp, Thread* lanes) {
  for (unsigned pending = warp.in_collective; pending;) {
    const Thread& first = lanes[__builtin_ctz(pending)];
    unsigned group = first.mask & warp.live, arrived = 0;
    for_lanes(group & pending, [&](unsigned lane) {
      arrived |= unsigned(lanes[lane].op == first.op && (lanes[lane].mask & warp.live) == group) << lane;
    });
    pending &= ~arrived;
    if (arrived != group) continue;
    complete_collective(lanes, group);
    GOLDENDB_TELL(lanes_met(&warp - block.warps, group));
    warp.in_collective &= ~group;
    warp.ready |= group;
  }
}

// The lanes deepest in calls go first, and of those the earliest in the code. In code that is laid out as
// it was written, the others thus wait where the branches meet again, as they do on a GPU.
void release_step(Warp& warp, const Thread* lanes) {
  const Thread* first = &lanes[__builtin_ctz(warp.stepping)];
  unsigned group = 0;
  for_lanes(warp.stepping, [&](unsigned lane) {
    const Thread& thread = lanes[lane];
    if (thread.depth == first->depth && thread.address == first->address) {
      group |= 1u << lane;
    } else if (thread.depth == first->depth ? thread.address < first->address : thread.depth > first->depth) {
      first = &thread;
      group = 1u << lane;
    }
  });
  warp.stepping &= ~group;
  warp.ready = warp.converged = group;
}

bool has_ready_lanes(unsigned index) {
  Warp& warp = block.warps[index];
  if (!warp.ready && warp.in_collective) release_collectives(warp, threads + index * 32);
  if (!warp.ready && warp.stepping) release_step(warp, threads + index * 32);
  return warp.ready;
}

}  // namespace
}  // namespace goldendb
