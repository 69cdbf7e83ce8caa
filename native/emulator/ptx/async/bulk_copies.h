// Bulk copies by the tensor memory accelerator (TMA), and stores by st.async, that have been issued
// and have not completed.
#pragma once

#include <array>
#include <deque>
#include <optional>

#include "ptx/memory_model/race_detector.h"
#include "ptx/program.h"

namespace ptx {

class Block;

class BulkCopy {
 public:
  static constexpr uint32_t kChunkBytes = 16;

  // 16 bytes of shared memory, at `offset`. Only the first `inside` bytes are within the tensor's
  // bounds in global memory: a load fills the rest with zeros, and a store skips them.
  struct Chunk {
    uint8_t* global;
    uint32_t offset, inside;
  };

  // Issues a copy to or from the shared memory of `block`. Until it completes, a conflicting access
  // to its chunks is a race. For a reduction, `reduction` gives the operation and the type.
  BulkCopy(Warp& warp, const Instruction& in, int lane, Block& block, bool loads,
           std::vector<Chunk> chunks, std::optional<Mode> reduction = std::nullopt);
  // Issues an st.async, which completes like a load of one short chunk.
  BulkCopy(Warp& warp, const Instruction& in, int lane, Block& block, uint32_t offset,
           std::vector<uint8_t> value);

  // Whether it writes to another block than the one that issued it.
  bool isRemote() const;
  uint32_t bytes() const { return chunks_.size() * chunkBytes_; }

  // Writes a load's data to shared memory. Afterwards only threads that are ordered after `agent`,
  // the load's mbarrier, may access it.
  void completeLoad(Agent agent) const;
  // A store completes in two steps. After readSource(), the issuing thread may overwrite the
  // source.
  void readSource();
  void writeDestination() const;
  bool hasReadSource() const { return !source_.empty(); }

  [[noreturn]] void fault(const std::string& problem) const;

 private:
  Warp* warp_;
  const Instruction* in_;
  int lane_;
  Block* block_;
  AccessKind kind_;
  uint32_t chunkBytes_ = kChunkBytes;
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
  // cp.async.bulk.wait_group: completes all but each lane's `pending` latest groups. With
  // `readsOnly` (.read), their stores only read their sources.
  void wait(Mask lanes, uint64_t pending, bool readsOnly);
  // Completes every store when the block ends. It is a fault if one has not read its source yet,
  // because shared memory ends with the block.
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
