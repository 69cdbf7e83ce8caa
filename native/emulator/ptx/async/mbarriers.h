// A block's mbarrier objects, and the bulk loads that will complete on them.
//
// Loads complete as late as possible: at the second poll of a phase that has all of its arrivals,
// and then the newest load first. So if a phase expects too few bytes, it completes while a load is
// still in flight, and the bug shows.
#pragma once

#include <map>

#include "bulk_copies.h"
#include "ptx/memory_model/race_detector.h"

namespace ptx {

// A thread's access to the shared memory of another block.
struct Visit {
  const Warp* warp = nullptr;
  const Instruction* in = nullptr;
  int lane = 0;
  Time time = 0;
};

class Mbarriers {
 public:
  // The lanes that execute an mbarrier instruction, and the mbarrier's offset in shared memory.
  // The warp may belong to another block of the cluster.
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
  // Returns the number of the phase in which the arrival happened.
  uint64_t arrive(const Call& call, uint32_t count);
  void addLoad(const Call& call, BulkCopy copy);
  // Whether the phase with this parity has completed, which means that the current phase has the
  // other parity.
  bool test(const Call& call, uint32_t parity);
  // fence.mbarrier_init: lets a relaxed arrival release the initializations that came before it.
  void fenceInitializations(const Warp& warp, Mask lanes);

  // Invalidates every mbarrier when the block ends.
  void finish();
  // Describes the arrivals and bytes that the mbarrier at this offset is waiting for.
  std::string describe(uint32_t offset) const;

 private:
  struct Object {
    Access initialization;
    uint32_t offset = 0;
    Agent agent = 0;
    // The agent's times for the initialization and, in a cluster, for the end of the last phase.
    Time initializedAt = 0, endedAt = 0;
    // Other blocks' operations, until a wait has seen their phase complete.
    std::vector<Visit> visits;
    uint32_t count = 0, pending = 0;
    int64_t bytes = 0;  // the tx-count: bytes expected and not yet transferred
    uint64_t phase = 0;
    bool polled = false;  // whether a wait has polled this phase since its last arrival
    bool seen = true;     // whether any wait has seen the previous phase complete
    VectorClock arrived, completed;
    // Loads move to `transferred` when their bytes are counted, and are written to shared memory
    // when the phase completes.
    std::vector<BulkCopy> loads, transferred;
  };

  std::string nameOf(uint32_t offset) const;
  [[noreturn]] void misuse(const Call& call, const std::string& problem,
                           FaultKind kind = FaultKind::IllegalInstruction) const;
  [[noreturn]] void faultEarlyBytes(const Object& object, const BulkCopy& copy) const;
  Object& find(const Call& call);
  void noteIfRemote(const Call& call, Object& object) const;
  void endPhaseIfComplete(Object& object);
  void release(uint32_t offset, Object& object);

  Block& block_;
  std::map<uint32_t, Object> objects_;
  std::map<uint32_t, Agent> agents_;  // by offset
};

}  // namespace ptx
