#include "happens_before.h"

#include <algorithm>

namespace ptx {
namespace {

Time timeAt(const VectorClock& clock, size_t index) {
  return index < clock.size() ? clock[index] : 0;
}

void extend(VectorClock& clock, size_t size) { clock.resize(std::max(clock.size(), size)); }

}  // namespace

void join(VectorClock& into, const VectorClock& from) {
  if (into.size() < from.size()) into.resize(from.size());
  for (size_t i = 0; i < from.size(); ++i) into[i] = std::max(into[i], from[i]);
}

HappensBefore::HappensBefore(int warps, bool severalBlocks)
    : severalBlocks_(severalBlocks),
      views_(warps, {View{kAllLanes, {}}}),
      threads_(warps * kLanes) {}

void HappensBefore::rewind() {
  Agent agents = agents_;
  *this = HappensBefore(static_cast<int>(views_.size()), severalBlocks_);
  agents_ = agents;
}

Mask HappensBefore::unordered(int earlierWarp, Mask earlierLanes, Time time, int warp,
                              Mask lanes) const {
  if (time <= orderedUpTo_) return 0;
  if (time == kInFlight) return earlierLanes;
  Mask result = 0;
  for (const View& view : views_[warp]) {
    Mask viewers = view.lanes & lanes;
    if (!viewers) continue;
    for (int lane : Lanes(earlierLanes)) {
      bool itself = earlierWarp == warp && viewers == laneBit(lane);
      if (!itself && timeAt(view.clock, earlierWarp * kLanes + lane) < time)
        result |= laneBit(lane);
    }
  }
  return result;
}

bool HappensBefore::isOrderedAfter(int warp, Mask lanes, Agent agent, Time time) const {
  return time <= orderedUpTo_ ||
         std::all_of(views_[warp].begin(), views_[warp].end(), [&](const View& view) {
           return !(view.lanes & lanes) || timeAt(view.clock, agent) >= time;
         });
}

bool HappensBefore::hasPassed(Fence fence, int earlierWarp, Mask earlierLanes, Time time, int warp,
                              Mask lanes) const {
  if (time <= fencedUpTo_) return true;
  for (int lane : Lanes(earlierLanes)) {
    size_t index = int(fence) * threads_.size() + earlierWarp * kLanes + lane;
    if (timeAt(fencedForAll_, index) >= time) continue;
    for (const View& view : views_[warp]) {
      if ((view.lanes & lanes) && timeAt(view.clock, index) < time) return false;
    }
  }
  return true;
}

void HappensBefore::orderAll() {
  orderedUpTo_ = now_++;
  for (std::vector<View>& views : views_) {
    for (const View& view : views) {
      if (view.clock.size() > threads_.size()) join(fencedForAll_, view.clock);
    }
    views.assign(1, {kAllLanes, {}});
  }
  if (!published_.empty()) published_.clear();
}

void HappensBefore::orderAllWithFences() {
  orderAll();
  fencedUpTo_ = orderedUpTo_;
}

void HappensBefore::learn(int warp, Mask lanes, const VectorClock& clock) {
  std::vector<View>& views = views_[warp];
  for (size_t i = 0, count = views.size(); i < count; ++i) {
    if (!(views[i].lanes & lanes)) continue;
    if (Mask others = views[i].lanes & ~lanes) views.push_back({others, views[i].clock});
    views[i].lanes &= lanes;
    join(views[i].clock, clock);
  }
}

// The PTX manual allows the fence anywhere between the write and the access that needs it. So it
// covers every access that its thread is ordered after, and not only the thread's own.
void HappensBefore::pass(Fence fence, int warp, Mask lanes) {
  if (fence == Fence::Cluster && !severalBlocks_) return;
  VectorClock known;
  release(warp, lanes, known);
  const size_t first = int(fence) * threads_.size();
  VectorClock fenced(first + threads_.size());
  for (size_t i = 0; i < threads_.size(); ++i) fenced[first + i] = std::max(known[i], orderedUpTo_);
  learn(warp, lanes, fenced);
}

Time HappensBefore::releaseAgent(Agent agent, VectorClock& clock) {
  extend(clock, agent + 1);
  return clock[agent] = tick();
}

void HappensBefore::release(int warp, Mask lanes, VectorClock& clock) {
  extend(clock, threads_.size());
  for (const View& view : views_[warp]) {
    if (view.lanes & lanes) join(clock, view.clock);
  }
  for (int lane : Lanes(lanes)) clock[warp * kLanes + lane] = now_;
  ++now_;
}

void HappensBefore::adopt(int warp, Mask lanes, const VectorClock& clock) {
  std::vector<View>& views = views_[warp];
  for (View& view : views) view.lanes &= ~lanes;
  views.erase(
      std::remove_if(views.begin(), views.end(), [](const View& view) { return !view.lanes; }),
      views.end());
  views.push_back({lanes, clock});
}

void HappensBefore::synchronize(int warp, Mask lanes) {
  VectorClock clock;
  release(warp, lanes, clock);
  adopt(warp, lanes, clock);
}

void HappensBefore::acquire(int warp, int lane, VectorClock clock) {
  release(warp, laneBit(lane), clock);
  adopt(warp, laneBit(lane), clock);
}

void HappensBefore::fence(int warp, int lane) {
  Thread& thread = threads_[warp * kLanes + lane];
  if (!thread.observed.empty()) acquire(warp, lane, thread.observed);
  thread.observed.clear();
  thread.fenceTime = now_;
  release(warp, laneBit(lane), thread.fenced);
}

void HappensBefore::fenceAgent(int warp, int lane, Agent agent, Time time) {
  VectorClock& fenced = threads_[warp * kLanes + lane].fenced;
  extend(fenced, agent + 1);
  fenced[agent] = std::max(fenced[agent], time);
}

void HappensBefore::releaseFenced(int warp, Mask lanes, VectorClock& clock) const {
  for (int lane : Lanes(lanes)) join(clock, threads_[warp * kLanes + lane].fenced);
}

void HappensBefore::publish(int warp, int lane, const void* location, bool releases) {
  if (releases) {
    release(warp, laneBit(lane), published_[location]);
  } else if (hasFenced(warp, lane)) {
    join(published_[location], threads_[warp * kLanes + lane].fenced);
  }
}

void HappensBefore::observe(int warp, int lane, const void* location, bool acquires) {
  if (published_.empty()) return;
  auto found = published_.find(location);
  if (found == published_.end()) return;
  if (acquires) {
    acquire(warp, lane, found->second);
  } else {
    join(threads_[warp * kLanes + lane].observed, found->second);
  }
}

}  // namespace ptx
