#include "async_copies.h"

#include "ptx/memory_model/access.h"
#include "ptx/run/block.h"
#include "ptx/run/grid.h"

namespace ptx {

bool AsyncCopies::Copy::writeTo(uint8_t* shared) const {
  if (sourceSize == size) return overwrite(shared + offset, source, size);
  uint8_t padded[16] = {};
  if (sourceSize) std::memcpy(padded, source, sourceSize);
  return overwrite(shared + offset, padded, size);
}

void AsyncCopies::commit(Mask lanes) {
  for (int lane : Lanes(lanes)) ++committed_[lane];
}

void AsyncCopies::completeGroups(Warp& warp, Mask lanes, uint64_t pending) {
  for (int lane : Lanes(lanes)) {
    std::vector<Entry>& queue = queues_[lane];
    auto entry = queue.begin();
    for (; entry != queue.end() && committed_[lane] - entry->group > pending; ++entry) {
      warp.grid.changes += entry->copy.writeTo(warp.block.shared.data());
      warp.block.races.complete(entry->copy.offset, entry->copy.size, warp.id, lane);
    }
    queue.erase(queue.begin(), entry);
  }
}

void AsyncCopies::completeAll(Warp& warp, Mask lanes) {
  commit(lanes);
  completeGroups(warp, lanes, 0);
}

}  // namespace ptx
