// Copies by the tensor memory accelerator (TMA), between their issue and their end.
#pragma once

#include <array>
#include <deque>
#include <optional>

#include "../program.h"
#include "happens_before.h"

namespace ptx {

class BulkCopy {
 public:
  static constexpr uint32_t kChunkBytes = 16;

  // A chunk of shared memory. Only its first `inside` bytes have a place in global memory: a load
  // fills the rest with zeros, and a store drops it.
  struct Chunk {
    uint8_t* global;
    uint32_t offset, inside;
  };

  // Takes the chunks from the threads until the copy ends. A reduction has its operation and type.
  BulkCopy(Warp& warp, const Instruction& in, int lane, bool loads, std::vector<Chunk> chunks,
           std::optional<Mode> reduction = std::nullopt);

  uint32_t bytes() const { return chunks_.size() * kChunkBytes; }

  // Ends a load. Only those who know of the agent's work may touch its destination.
  void land(Agent agent) const;
  // The two ends of a store: the first gives the source back to the thread that issued it.
  void readSource();
  void writeDestination() const;
  bool hasReadSource() const { return !source_.empty(); }

  [[noreturn]] void fault(const std::string& problem) const;

 private:
  Warp* warp_;
  const Instruction* in_;
  int lane_;
  std::vector<Chunk> chunks_;
  std::optional<Mode> reduction_;
  std::vector<uint8_t> source_;
};

// The stores and reductions that a warp's lanes have issued, in their bulk async-groups.
class BulkStores {
 public:
  void issue(int lane, BulkCopy copy) {
    queues_[lane].push_back({std::move(copy), committed_[lane]});
  }
  void commit(Mask lanes);
  // Waits for all but each lane's `pending` latest groups, or only until they have read.
  void wait(Mask lanes, uint64_t pending, bool readsOnly);
  // The block's shared memory goes, so every store must have read it.
  void finish();

 private:
  struct Entry {
    BulkCopy copy;
    uint64_t group;
  };

  std::array<std::deque<Entry>, kLanes> queues_;
  std::array<uint64_t, kLanes> committed_{};
};

}  // namespace ptx
