// Lanes that execute a warp-wide instruction together. They may have reached it at different places
// in the code.
#pragma once

#include "../program.h"

namespace ptx {

class Meeting {
 public:
  void add(const Instruction& in, Row* rows, Mask lanes) {
    parties_[count_++] = {&in, rows, lanes};
    lanes_ |= lanes;
  }

  Mask lanes() const { return lanes_; }

  // Each lane's value of an operand, or of its upper half. Lanes that take no part hold poison.
  Row read(int operand, int half = 0) const {
    Row values;
    values.fill(kPoisonWord);
    for (int i = 0; i < count_; ++i)
      values.assign(parties_[i].row(operand, half), parties_[i].lanes);
    return values;
  }

  void write(int operand, const Row& values) const {
    for (int i = 0; i < count_; ++i) parties_[i].row(operand, 0).assign(values, parties_[i].lanes);
  }

  void writeAll(int operand, uint32_t value) const {
    Row values;
    values.fill(value);
    write(operand, values);
  }

 private:
  struct Party {
    const Instruction* in;
    Row* rows;
    Mask lanes;

    Row& row(int operand, int half) const { return rows[in->operands[operand] + half]; }
  };

  Party parties_[kLanes];
  int count_ = 0;
  Mask lanes_ = 0;
};

}  // namespace ptx
