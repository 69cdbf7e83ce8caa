#include "wgmma_tracker.h"

#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {

void WgmmaTracker::start() {
  if (!agent_) agent_ = warp_.block.order.addAgent();
  hasFenced_ = false;
  historyHash_ = 0;
  lastCollective_ = nullptr;
}

void WgmmaTracker::fault(const Instruction& in, Mask lanes, const std::string& problem,
                         const Instruction& other, const std::string& remedy) const {
  warp_.fault(FaultKind::Race, in, firstLane(lanes),
              problem + " PTX line " + std::to_string(other.line) + " (" +
                  warp_.grid.program.lineText(other.line) + "): " + remedy);
}

void WgmmaTracker::issue(const Instruction& in, Frame& frame, std::vector<uint32_t> chunks) {
  if (!hasFenced_) {
    warp_.fault(FaultKind::Race, in, 0, "a warp's first wgmma needs a wgmma.fence before it");
  }
  for (const WgmmaUse& wgmmaUse : frame.function.wgmmaUses[in.wgmmaUse]) {
    WgmmaRegister& state = frame.wgmmaRegisters[wgmmaUse.id];
    if (owns(state) && (state.accumulates || wgmmaUse.writes)) {
      bool chained = state.accumulates && wgmmaUse.writes &&
                     (state.owner->writes == in.writes || state.ownedAtFence != fences_);
      if (!chained) {
        fault(in, kAllLanes, "this wgmma names a register that is still owned by the one at",
              *state.owner, "only the accumulators of one shape may be shared");
      }
    }
    if (const WgmmaRegister::LastAccess& last = wgmmaUse.writes ? state.access : state.write;
        last.fence == fences_) {
      fault(in, kAllLanes, "this wgmma names a register that was accessed at", *last.in,
            "a wgmma.fence must lie between them");
    }
    state.owner = &in;
    state.group = openGroup_;
    state.ownedAtFence = fences_;
    state.accumulates = wgmmaUse.writes;
  }
  for (uint32_t offset : chunks) {
    recordAccessIn(warp_.block, warp_, in, kAllLanes, offset, RaceDetector::kCellBytes,
                   AccessKind::ProxyRead);
  }
  inFlight_.push_back({&in, openGroup_, std::move(chunks)});
}

void WgmmaTracker::wait(uint64_t pending) {
  if (openGroup_ - 1 <= pending) return;
  endedGroups_ = std::max(endedGroups_, openGroup_ - 1 - pending);
  if (inFlight_.empty() || inFlight_.front().group > endedGroups_) return;
  Block& block = warp_.block;
  for (; !inFlight_.empty() && inFlight_.front().group <= endedGroups_; inFlight_.pop_front()) {
    for (uint32_t offset : inFlight_.front().chunks)
      block.races.completeProxied(offset, AccessKind::ProxyRead, warp_.id, kAllLanes, agent_);
  }
  VectorClock ended;
  block.order.releaseAgent(agent_, ended);
  block.order.learn(warp_.id, kAllLanes, ended);
}

void WgmmaTracker::noteAccess(const Instruction& in, Frame& frame, Mask lanes) {
  for (const WgmmaUse& wgmmaUse : frame.function.wgmmaUses[in.wgmmaUse]) {
    WgmmaRegister& state = frame.wgmmaRegisters[wgmmaUse.id];
    if (owns(state) && (state.accumulates || wgmmaUse.writes)) {
      fault(in, lanes,
            std::string("this ") + (wgmmaUse.writes ? "writes" : "reads") +
                " a register that is still owned by the wgmma at",
            *state.owner, "commit that, and wait with wgmma.wait_group");
    }
    if (in.role == Role::Renames) continue;
    state.access = {&in, fences_};
    if (wgmmaUse.writes) state.write = state.access;
  }
}

void WgmmaTracker::noteCollective(const Instruction& in, uint64_t value) {
  constexpr uint64_t kWarpgroupThreads = 4 * kLanes;
  if (alignUp(warp_.thread(0) + 1, kWarpgroupThreads) > warp_.grid.launch.block.count()) {
    warp_.fault(FaultKind::IllegalInstruction, in, 0,
                "this needs a whole warpgroup of 128 threads, but the block has " +
                    std::to_string(warp_.grid.launch.block.count()));
  }
  uint64_t step[] = {reinterpret_cast<uintptr_t>(in.execute), in.writes, in.mode.variant, value};
  historyHash_ = hashBytes(historyHash_, step, sizeof step);
  lastCollective_ = &in;
}

void WgmmaTracker::finish(const WgmmaTracker& other) const {
  if (!inFlight_.empty()) {
    warp_.fault(FaultKind::Race, *inFlight_.front().in, 0,
                "the block ends with this wgmma in flight: commit it, and wait with "
                "wgmma.wait_group");
  }
  if (historyHash_ == other.historyHash_) return;
  const WgmmaTracker& witness = lastCollective_ ? *this : other;
  witness.warp_.fault(FaultKind::IllegalInstruction, *witness.lastCollective_, 0,
                      "divergent warpgroup: up to here, warps " +
                          std::to_string(other.warp_.index) + " and " +
                          std::to_string(warp_.index) +
                          " executed different wgmma or setmaxnreg instructions, or descriptors");
}

}  // namespace ptx
