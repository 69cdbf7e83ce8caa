// Which of a block's earlier accesses each thread is ordered after, kept as vector clocks.
//
// Only these order memory: barriers, mbarriers, bar.warp.sync, and release and acquire through an
// atomic or a flag. The manual promises no ordering from shfl, vote, match, redux, elect, mma or
// ldmatrix, although they wait for other lanes, so they count for nothing here.
#pragma once

#include <unordered_map>
#include <vector>

#include "../lanes.h"

namespace ptx {

using Time = uint32_t;
// The time of an access by an asynchronous agent that no thread has waited for. Nothing is ordered
// after it.
inline constexpr Time kInFlight = ~Time{0};

// For each thread, the time up to which its accesses are known. Then, for each thread, the time up
// to which they are known to have passed a proxy fence. Then the first again, for each agent. A
// clock knows nothing of what lies past its end.
using Clock = std::vector<Time>;

// What ends asynchronous work on behalf of several threads: an mbarrier, or a warp's tensor core.
// It is an index into a clock.
using Agent = uint16_t;
inline constexpr Agent kNoAgent = 0;

class HappensBefore {
 public:
  explicit HappensBefore(int warps);

  // One counter serves the block. It advances whenever any thread lets others know of its accesses.
  Time now() const { return now_; }
  // Everything up to this time is ordered before all that is still to come.
  Time settled() const { return settled_; }

  // Those of the earlier lanes whose access at that time is not ordered before every one of the
  // later lanes.
  Mask unordered(int earlierWarp, Mask earlierLanes, Time time, int warp, Mask lanes) const;

  // Whether what the agent did at that time is ordered before every one of the lanes.
  bool knows(int warp, Mask lanes, Agent agent, Time time) const;
  // Whether a fence.proxy.async lies between the earlier lanes' access and every one of the lanes.
  bool proxyFenced(int earlierWarp, Mask earlierLanes, Time time, int warp, Mask lanes) const;

  void orderAll();
  // As orderAll, and for the async proxy too.
  void forgetAll();
  // Begins again from time 0.
  void rewind();
  // Adds all that the lanes have done, or know of, to the clock.
  void release(int warp, Mask lanes, Clock& clock);
  // The clock must hold all that the lanes knew.
  void adopt(int warp, Mask lanes, const Clock& clock);
  // Adds the clock to what each of the lanes knows, and orders nothing among them.
  void learn(int warp, Mask lanes, const Clock& clock);
  void synchronize(int warp, Mask lanes);
  void proxyFence(int warp, Mask lanes);

  Agent addAgent() { return 2 * threads_.size() + agents_++; }
  // Adds all that the agent has done to the clock.
  void releaseAgent(Agent agent, Clock& clock);

  void fence(int warp, int lane);
  bool hasFenced(int warp, int lane) const {
    return threads_[warp * kLanes + lane].fenceTime > settled_;
  }
  // A strong write, which passes on what came before it if it releases, and else what came before
  // the last fence.
  void publish(int warp, int lane, const void* location, bool releases);
  // A strong read, which learns that at once if it acquires, and else at the next fence.
  void observe(int warp, int lane, const void* location, bool acquires);

 private:
  struct View {
    Mask lanes;
    Clock clock;
  };
  struct Thread {
    Time fenceTime = 0;
    Clock fenced, observed;
  };

  void acquire(int warp, int lane, Clock clock);

  Time now_ = 1, settled_ = 0, forgotten_ = 0;
  Agent agents_ = 0;
  Clock fencedForAll_;                    // what the views knew at each orderAll
  std::vector<std::vector<View>> views_;  // for each warp; its lanes usually share one
  std::vector<Thread> threads_;
  std::unordered_map<const void*, Clock> published_;
};

}  // namespace ptx
