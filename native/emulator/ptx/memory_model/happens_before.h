// The happens-before order among a cluster's threads, kept as vector clocks. Warps are named by
// Warp::id.
//
// Only these order memory accesses: barriers, mbarriers, bar.warp.sync, and release and acquire
// through an atomic or a flag. shfl, vote, match, redux, elect, mma and ldmatrix wait for other
// lanes, but the PTX manual promises no memory ordering from them, so they give none here.
#pragma once

#include <unordered_map>
#include <vector>

#include "ptx/lanes.h"

namespace ptx {

using Time = uint32_t;
// The time of an asynchronous access that no thread has waited for yet. Nothing is ordered after
// it.
inline constexpr Time kInFlight = ~Time{0};

// Says which accesses its holder is ordered after. With T threads in the cluster, entry t is the
// time up to which the holder is ordered after thread t's accesses. For each Fence f, entry
// f * T + t is the time up to which those accesses have also passed such a fence. The remaining
// entries are like the first T, but for agents. Entries past the end of the vector count as 0.
using VectorClock = std::vector<Time>;

void join(VectorClock& into, const VectorClock& from);

// What a write must pass, besides being ordered, before some readers can see it.
enum class Fence {
  Proxy = 1,  // fence.proxy.async, for TMA and wgmma
  Cluster     // a release with the scope .cluster or wider, for the threads of another block
};

// Something that completes asynchronous work on behalf of several threads: an mbarrier, a warp's
// tensor core, or the start of a block. The value is its index in a VectorClock.
using Agent = uint16_t;
inline constexpr Agent kNoAgent = 0;

class HappensBefore {
 public:
  HappensBefore(int warps, bool severalBlocks);

  // The cluster's logical time. It advances at every release, such as an arrival at a barrier.
  Time now() const { return now_; }
  // Returns the time, and advances it.
  Time tick() { return now_++; }
  // Every access up to this time is ordered before all future accesses by any thread.
  Time orderedUpTo() const { return orderedUpTo_; }

  // Returns those of `earlierLanes` whose access at `time` is not ordered before all of `lanes` in
  // `warp`.
  Mask unordered(int earlierWarp, Mask earlierLanes, Time time, int warp, Mask lanes) const;

  // Whether the agent's access at `time` is ordered before all of the lanes.
  bool isOrderedAfter(int warp, Mask lanes, Agent agent, Time time) const;
  // Whether such a fence comes between the earlier lanes' access at `time` and all of `lanes`.
  bool hasPassed(Fence fence, int earlierWarp, Mask earlierLanes, Time time, int warp,
                 Mask lanes) const;

  void orderAll();
  // Like orderAll(), and also counts every access so far as having passed every fence.
  void orderAllWithFences();
  // Resets the time and every clock to their initial values.
  void rewind();
  // Merges into `clock` the lanes' own accesses so far, and all accesses that the lanes are ordered
  // after.
  void release(int warp, Mask lanes, VectorClock& clock);
  // Replaces the lanes' clocks with `clock`, which must already include them.
  void adopt(int warp, Mask lanes, const VectorClock& clock);
  // Merges `clock` into each lane's own clock, without ordering the lanes among themselves.
  void learn(int warp, Mask lanes, const VectorClock& clock);
  void synchronize(int warp, Mask lanes);
  void pass(Fence fence, int warp, Mask lanes);

  Agent addAgent() { return (severalBlocks_ ? 3 : 2) * threads_.size() + agents_++; }
  // Merges the agent's accesses so far into `clock`, and returns their time.
  Time releaseAgent(Agent agent, VectorClock& clock);

  void fence(int warp, int lane);
  bool hasFenced(int warp, int lane) const {
    return threads_[warp * kLanes + lane].fenceTime > orderedUpTo_;
  }
  // Like a fence that releases only the agent's accesses up to `time`.
  void fenceAgent(int warp, int lane, Agent agent, Time time);
  // For a relaxed arrival: merges into `clock` only what the lanes' fences have released.
  void releaseFenced(int warp, Mask lanes, VectorClock& clock) const;
  // Records a strong write. With release semantics it publishes all that the thread is ordered
  // after. Otherwise it publishes only what came before the thread's last fence.
  void publish(int warp, int lane, const void* location, bool releases);
  // Records a strong read. The thread becomes ordered after what was published at the location: at
  // once with acquire semantics, and otherwise at its next fence.
  void observe(int warp, int lane, const void* location, bool acquires);

 private:
  struct View {
    Mask lanes;
    VectorClock clock;
  };
  struct Thread {
    Time fenceTime = 0;
    VectorClock fenced, observed;
  };

  void acquire(int warp, int lane, VectorClock clock);

  bool severalBlocks_;
  Time now_ = 1, orderedUpTo_ = 0, fencedUpTo_ = 0;
  Agent agents_ = 0;
  // The proxy fences that any thread was ordered after at an orderAll().
  VectorClock fencedForAll_;
  // The clocks of each warp's lanes. All lanes of a warp usually share one.
  std::vector<std::vector<View>> views_;
  std::vector<Thread> threads_;
  std::unordered_map<const void*, VectorClock> published_;
};

}  // namespace ptx
