// A block's mbarrier objects, and the bulk loads that will complete on them.
//
// A load lands only when a thread has asked twice for a phase that waits for nothing else, and then
// the newest lands first. So a phase that expects too few bytes ends with a load still in flight.
#pragma once

#include <map>

#include "bulk_copies.h"
#include "race_detector.h"

namespace ptx {

class Block;

class Mbarriers {
 public:
  // Who executes an instruction, and the offset in shared memory that it names.
  struct Call {
    Warp& warp;
    const Instruction& in;
    Mask lanes;
    uint32_t offset;
  };

  static constexpr uint32_t kBytes = 8;

  explicit Mbarriers(Block& block) : block_(block) {}

  void initialize(const Call& call, uint32_t count);
  void invalidate(const Call& call);
  void expectBytes(const Call& call, uint32_t bytes);
  // Returns the number of the phase that it arrived in.
  uint64_t arrive(const Call& call, uint32_t count);
  void addLoad(const Call& call, BulkCopy copy);
  // Whether the phase of this parity is the one before the current one.
  bool test(const Call& call, uint32_t parity);

  // Ends every object's life with the block's.
  void finish();
  // What the object at this offset is waiting for.
  std::string describe(uint32_t offset) const;

 private:
  struct Object {
    Access initialization;
    Agent agent = 0;
    uint32_t count = 0, pending = 0;
    int64_t bytes = 0;  // expected, less those that have landed
    uint64_t phase = 0;
    bool asked = false;
    bool seen = true;  // whether any wait has found the last phase ended
    Clock arrived, completed;
    std::vector<BulkCopy> loads, landed;
  };

  Object& find(const Call& call);
  void endPhaseIfComplete(Object& object);
  void release(uint32_t offset, Object& object);

  Block& block_;
  std::map<uint32_t, Object> objects_;
  std::map<uint32_t, Agent> agents_;  // by offset
};

}  // namespace ptx
