#include "bulk_copies.h"

#include "ptx/memory_model/access.h"
#include "ptx/memory_model/atomics.h"
#include "ptx/run/grid.h"

namespace ptx {

BulkCopy::BulkCopy(Warp& warp, const Instruction& in, int lane, Block& block, bool loads,
                   std::vector<Chunk> chunks, std::optional<Mode> reduction)
    : warp_(&warp),
      in_(&in),
      lane_(lane),
      block_(&block),
      kind_(loads ? AccessKind::ProxyWrite : AccessKind::ProxyRead),
      chunks_(std::move(chunks)),
      reduction_(reduction) {
  for (const Chunk& chunk : chunks_)
    recordAccessIn(block, warp, in, laneBit(lane), chunk.offset, kChunkBytes, kind_);
}

BulkCopy::BulkCopy(Warp& warp, const Instruction& in, int lane, Block& block, uint32_t offset,
                   std::vector<uint8_t> value)
    : warp_(&warp),
      in_(&in),
      lane_(lane),
      block_(&block),
      kind_(AccessKind::AsyncStore),
      chunkBytes_(value.size()),
      chunks_{{nullptr, offset, chunkBytes_}},
      source_(std::move(value)) {
  recordAccessIn(block, warp, in, laneBit(lane), offset, chunkBytes_, kind_);
}

bool BulkCopy::isRemote() const { return block_ != &warp_->block; }

void BulkCopy::completeLoad(Agent agent) const {
  for (const Chunk& chunk : chunks_) {
    uint8_t* to = &block_->shared[chunk.offset];
    if (kind_ == AccessKind::AsyncStore) {
      std::memcpy(to, source_.data(), chunkBytes_);
    } else {
      std::memset(to, 0, kChunkBytes);
      if (chunk.inside) std::memcpy(to, chunk.global, chunk.inside);
    }
    block_->races.completeProxied(chunk.offset, kind_, warp_->id, laneBit(lane_), agent,
                                  chunkBytes_);
  }
}

void BulkCopy::readSource() {
  source_.reserve(bytes());
  for (const Chunk& chunk : chunks_) {
    const uint8_t* from = &block_->shared[chunk.offset];
    source_.insert(source_.end(), from, from + kChunkBytes);
    block_->races.completeProxied(chunk.offset, kind_, warp_->id, laneBit(lane_), kNoAgent);
  }
}

void BulkCopy::writeDestination() const {
  const uint8_t* from = source_.data();
  for (const Chunk& chunk : chunks_) {
    if (reduction_) {
      reduceInto(*reduction_, chunk.global, from, chunk.inside);
    } else if (chunk.inside) {
      std::memcpy(chunk.global, from, chunk.inside);
    }
    from += kChunkBytes;
  }
  ++warp_->grid.changes;
}

void BulkCopy::fault(const std::string& problem) const {
  warp_->fault(FaultKind::Race, *in_, lane_, problem);
}

void BulkStores::commit(Mask lanes) {
  for (int lane : Lanes(lanes)) ++committed_[lane];
}

void BulkStores::wait(Mask lanes, uint64_t pending, bool readsOnly) {
  for (int lane : Lanes(lanes)) {
    std::deque<Entry>& queue = queues_[lane];
    auto end = queue.begin();
    for (; end != queue.end() && committed_[lane] - end->group > pending; ++end) {
      if (!end->copy.hasReadSource()) end->copy.readSource();
      if (!readsOnly) end->copy.writeDestination();
    }
    if (!readsOnly) queue.erase(queue.begin(), end);
    // A long kernel may use only .read waits, so write the oldest stores out to keep the queue
    // bounded.
    for (constexpr size_t kMaxUnwritten = 64;
         queue.size() > kMaxUnwritten && queue.front().copy.hasReadSource(); queue.pop_front()) {
      queue.front().copy.writeDestination();
    }
  }
}

void BulkStores::finish() {
  for (std::deque<Entry>& queue : queues_) {
    for (const Entry& entry : queue) {
      if (!entry.copy.hasReadSource()) {
        entry.copy.fault(
            "the block ends while a bulk store may still read its shared memory: commit it, and "
            "wait with cp.async.bulk.wait_group");
      }
      entry.copy.writeDestination();
    }
    queue.clear();
  }
}

}  // namespace ptx
