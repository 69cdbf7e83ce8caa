#include "happens_before.h"

#include <algorithm>

namespace ptx {
namespace {

void join(Clock& into, const Clock& from) {
  if (into.size() < from.size()) into.resize(from.size());
  for (size_t i = 0; i < from.size(); ++i) into[i] = std::max(into[i], from[i]);
}

Time timeAt(const Clock& clock, size_t index) { return index < clock.size() ? clock[index] : 0; }

void extend(Clock& clock, size_t size) { clock.resize(std::max(clock.size(), size)); }

}  // namespace

HappensBefore::HappensBefore(int warps)
    : views_(warps, {View{kAllLanes, {}}}), threads_(warps * kLanes) {}

void HappensBefore::rewind() {
  Agent agents = agents_;
  *this = HappensBefore(static_cast<int>(views_.size()));
  agents_ = agents;
}

Mask HappensBefore::unordered(int earlierWarp, Mask earlierLanes, Time time, int warp,
                              Mask lanes) const {
  if (time <= settled_) return 0;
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

bool HappensBefore::knows(int warp, Mask lanes, Agent agent, Time time) const {
  return time <= settled_ ||
         std::all_of(views_[warp].begin(), views_[warp].end(), [&](const View& view) {
           return !(view.lanes & lanes) || timeAt(view.clock, agent) >= time;
         });
}

bool HappensBefore::proxyFenced(int earlierWarp, Mask earlierLanes, Time time, int warp,
                                Mask lanes) const {
  if (time <= forgotten_) return true;
  for (int lane : Lanes(earlierLanes)) {
    size_t index = threads_.size() + earlierWarp * kLanes + lane;
    if (timeAt(fencedForAll_, index) >= time) continue;
    for (const View& view : views_[warp]) {
      if ((view.lanes & lanes) && timeAt(view.clock, index) < time) return false;
    }
  }
  return true;
}

void HappensBefore::orderAll() {
  settled_ = now_++;
  for (std::vector<View>& views : views_) {
    for (const View& view : views) {
      if (view.clock.size() > threads_.size()) join(fencedForAll_, view.clock);
    }
    views.assign(1, {kAllLanes, {}});
  }
  if (!published_.empty()) published_.clear();
}

void HappensBefore::forgetAll() {
  orderAll();
  forgotten_ = settled_;
}

void HappensBefore::learn(int warp, Mask lanes, const Clock& clock) {
  std::vector<View>& views = views_[warp];
  for (size_t i = 0, count = views.size(); i < count; ++i) {
    if (!(views[i].lanes & lanes)) continue;
    if (Mask others = views[i].lanes & ~lanes) views.push_back({others, views[i].clock});
    views[i].lanes &= lanes;
    join(views[i].clock, clock);
  }
}

// The manual lets the fence lie anywhere on the way from the write, so it covers all that its
// thread knows of, and not just what that has done itself.
void HappensBefore::proxyFence(int warp, Mask lanes) {
  Clock known;
  release(warp, lanes, known);
  Clock fenced(2 * threads_.size());
  for (size_t i = 0; i < threads_.size(); ++i)
    fenced[threads_.size() + i] = std::max(known[i], settled_);
  learn(warp, lanes, fenced);
}

void HappensBefore::releaseAgent(Agent agent, Clock& clock) {
  extend(clock, agent + 1);
  clock[agent] = now_++;
}

void HappensBefore::release(int warp, Mask lanes, Clock& clock) {
  extend(clock, threads_.size());
  for (const View& view : views_[warp]) {
    if (view.lanes & lanes) join(clock, view.clock);
  }
  for (int lane : Lanes(lanes)) clock[warp * kLanes + lane] = now_;
  ++now_;
}

void HappensBefore::adopt(int warp, Mask lanes, const Clock& clock) {
  std::vector<View>& views = views_[warp];
  for (View& view : views) view.lanes &= ~lanes;
  views.erase(
      std::remove_if(views.begin(), views.end(), [](const View& view) { return !view.lanes; }),
      views.end());
  views.push_back({lanes, clock});
}

void HappensBefore::synchronize(int warp, Mask lanes) {
  Clock clock;
  release(warp, lanes, clock);
  adopt(warp, lanes, clock);
}

void HappensBefore::acquire(int warp, int lane, Clock clock) {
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
