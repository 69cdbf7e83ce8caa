// The lanes that execute a warp-wide instruction, such as shfl.sync, together. They may be at
// different copies of the instruction, with different operands.
#pragma once

#include "ptx/program.h"

namespace ptx {

class LaneGroup {
 public:
  void add(const Instruction& in, Row* rows, Mask lanes) {
    parts_[count_++] = {&in, rows, lanes};
    lanes_ |= lanes;
  }

  Mask lanes() const { return lanes_; }

  // Each lane's value of an operand, or of its upper 32 bits if `half` is 1. Lanes outside the
  // group get kPoisonWord.
  Row read(int operand, int half = 0) const {
    Row values;
    values.fill(kPoisonWord);
    for (int i = 0; i < count_; ++i) values.assign(parts_[i].row(operand, half), parts_[i].lanes);
    return values;
  }

  void write(int operand, const Row& values) const {
    for (int i = 0; i < count_; ++i) parts_[i].row(operand, 0).assign(values, parts_[i].lanes);
  }

  void writeAll(int operand, uint32_t value) const {
    Row values;
    values.fill(value);
    write(operand, values);
  }

 private:
  struct Part {
    const Instruction* in;
    Row* rows;
    Mask lanes;

    Row& row(int operand, int half) const { return rows[in->operands[operand] + half]; }
  };

  Part parts_[kLanes];
  int count_ = 0;
  Mask lanes_ = 0;
};

}  // namespace ptx
