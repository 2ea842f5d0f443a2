// Which lane holds which element of a WMMA fragment. CUDA leaves that open, and this follows PTX's `mma.m16n8`.
#pragma once

namespace goldendb {

enum class Operand { kA, kB, kSum };

struct Cell {
  int row, column;
};

struct MatrixShape {
  int m, n, k;
  int run;  // the elements of A or B in one register

  constexpr Cell size(Operand operand) const { return {operand == Operand::kB ? k : m, operand == Operand::kA ? k : n}; }
  constexpr int per_lane(Operand operand) const { return size(operand).row * size(operand).column / 32; }

  constexpr Cell cell(Operand operand, int lane, int index) const {
    int group = lane / 4, place = lane % 4;
    if (operand == Operand::kSum) {
      int across = place * 2 + index % 2, down = group + index / 2 * 8;
      if (m == 16) return {down % 16, across + down / 16 * 8};
      return n > m ? Cell{across, down} : Cell{down, across};
    }
    int registers = index / run, steps = k / (4 * run), halves = operand == Operand::kA && m > 8 ? 2 : 1;
    int outer = group + 8 * (registers % halves + registers / (halves * steps) * halves);
    int inner = (registers / halves % steps * 4 + place) * run + index % run;
    return operand == Operand::kA ? Cell{outer, inner} : Cell{inner, outer};
  }
};

// One lane's part of `mma_sync`. A double holds every element, and every product of narrower ones.
struct MatrixProduct {
  MatrixShape shape;
  bool is_xor;  // of bits, in place of their product
  double a[32], b[32], sums[8];
};

}  // namespace goldendb
