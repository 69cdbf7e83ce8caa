#include "happens_before.h"

#include <algorithm>

namespace ptx {
namespace {

void join(Clock& into, const Clock& from) {
  if (into.size() < from.size()) into.resize(from.size());
  for (size_t i = 0; i < from.size(); ++i) into[i] = std::max(into[i], from[i]);
}

}  // namespace

HappensBefore::HappensBefore(int warps)
    : views_(warps, {View{kAllLanes, {}}}), threads_(warps * kLanes) {}

void HappensBefore::rewind() { *this = HappensBefore(static_cast<int>(views_.size())); }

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
      if (!itself && (view.clock.empty() || view.clock[earlierWarp * kLanes + lane] < time))
        result |= laneBit(lane);
    }
  }
  return result;
}

void HappensBefore::orderAll() {
  settled_ = now_++;
  for (std::vector<View>& views : views_) views.assign(1, {kAllLanes, {}});
  if (!published_.empty()) published_.clear();
}

void HappensBefore::release(int warp, Mask lanes, Clock& clock) {
  clock.resize(threads_.size());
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
