// The cp.async operations that a warp's lanes have issued and not yet waited for.
#pragma once

#include <array>
#include <vector>

#include "ptx/lanes.h"

namespace ptx {

class Warp;

class AsyncCopies {
 public:
  struct Copy {
    const uint8_t* source;
    uint32_t offset;           // in shared memory
    uint8_t size, sourceSize;  // bytes past sourceSize are filled with zeros

    // Performs the copy, and returns whether that changed the destination.
    bool writeTo(uint8_t* shared) const;
  };

  void issue(int lane, const Copy& copy) { queues_[lane].push_back({copy, committed_[lane]}); }
  void commit(Mask lanes);
  // cp.async.wait_group: completes all but each lane's `pending` latest groups.
  void completeGroups(Warp& warp, Mask lanes, uint64_t pending);
  void completeAll(Warp& warp, Mask lanes);

 private:
  struct Entry {
    Copy copy;
    uint64_t group;
  };

  std::array<std::vector<Entry>, kLanes> queues_;
  std::array<uint64_t, kLanes> committed_{};
};

}  // namespace ptx
