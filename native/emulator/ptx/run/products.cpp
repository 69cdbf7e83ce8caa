#include "products.h"

#include "grid.h"
#include "memory.h"

namespace ptx {

void Products::start() {
  if (!agent_) agent_ = warp_.block.order.addAgent();
  hasFenced_ = false;
  trail_ = 0;
  lastCollective_ = nullptr;
}

void Products::fault(const Instruction& in, Mask lanes, const std::string& problem,
                     const Instruction& other, const std::string& remedy) const {
  warp_.fault(FaultKind::Race, in, firstLane(lanes),
              problem + " PTX line " + std::to_string(other.line) + " (" +
                  warp_.grid.program.lineText(other.line) + "): " + remedy);
}

void Products::issue(const Instruction& in, Frame& frame, std::vector<uint32_t> chunks) {
  if (!hasFenced_) {
    warp_.fault(FaultKind::Race, in, 0, "a warp's first wgmma needs a wgmma.fence before it");
  }
  for (const Watch& watch : frame.function.watches[in.watch]) {
    RegisterHold& hold = frame.holds[watch.id];
    if (owns(hold) && (hold.accumulates || watch.writes)) {
      bool chained = hold.accumulates && watch.writes &&
                     (hold.owner->writes == in.writes || hold.ownedAtFence != fences_);
      if (!chained) {
        fault(in, kAllLanes, "this wgmma names a register that is still owned by the one at",
              *hold.owner, "only the accumulators of one shape may be shared");
      }
    }
    if (const RegisterHold::Touch& last = watch.writes ? hold.access : hold.write;
        last.fence == fences_) {
      fault(in, kAllLanes, "this wgmma names a register that was accessed at", *last.in,
            "a wgmma.fence must lie between them");
    }
    hold.owner = &in;
    hold.group = openGroup_;
    hold.ownedAtFence = fences_;
    hold.accumulates = watch.writes;
  }
  for (uint32_t offset : chunks) {
    touchShared(warp_, in, kAllLanes, &warp_.block.shared[offset], RaceDetector::kCellBytes,
                AccessKind::ProxyRead);
  }
  inFlight_.push_back({&in, openGroup_, std::move(chunks)});
}

void Products::wait(uint64_t pending) {
  if (openGroup_ - 1 <= pending) return;
  endedGroups_ = std::max(endedGroups_, openGroup_ - 1 - pending);
  if (inFlight_.empty() || inFlight_.front().group > endedGroups_) return;
  Block& block = warp_.block;
  for (; !inFlight_.empty() && inFlight_.front().group <= endedGroups_; inFlight_.pop_front()) {
    for (uint32_t offset : inFlight_.front().chunks)
      block.races.completeProxied(offset, AccessKind::ProxyRead, warp_.index, kAllLanes, agent_);
  }
  Clock ended;
  block.order.releaseAgent(agent_, ended);
  block.order.learn(warp_.index, kAllLanes, ended);
}

void Products::touch(const Instruction& in, Frame& frame, Mask lanes) {
  for (const Watch& watch : frame.function.watches[in.watch]) {
    RegisterHold& hold = frame.holds[watch.id];
    if (owns(hold) && (hold.accumulates || watch.writes)) {
      fault(in, lanes,
            std::string("this ") + (watch.writes ? "writes" : "reads") +
                " a register that is still owned by the wgmma at",
            *hold.owner, "commit that, and wait with wgmma.wait_group");
    }
    if (in.role == Role::Renames) continue;
    hold.access = {&in, fences_};
    if (watch.writes) hold.write = hold.access;
  }
}

void Products::noteCollective(const Instruction& in, uint64_t value) {
  constexpr uint64_t kWarpgroupThreads = 4 * kLanes;
  if (alignUp(warp_.thread(0) + 1, kWarpgroupThreads) > warp_.grid.launch.block.count()) {
    warp_.fault(FaultKind::IllegalInstruction, in, 0,
                "this needs a whole warpgroup of 128 threads, but the block has " +
                    std::to_string(warp_.grid.launch.block.count()));
  }
  uint64_t step[] = {reinterpret_cast<uintptr_t>(in.execute), in.writes, in.mode.variant, value};
  trail_ = hashBytes(trail_, step, sizeof step);
  lastCollective_ = &in;
}

void Products::finish(const Products& other) const {
  if (!inFlight_.empty()) {
    warp_.fault(FaultKind::Race, *inFlight_.front().in, 0,
                "the block ends with this wgmma in flight: commit it, and wait with "
                "wgmma.wait_group");
  }
  if (trail_ == other.trail_) return;
  const Products& witness = lastCollective_ ? *this : other;
  witness.warp_.fault(FaultKind::IllegalInstruction, *witness.lastCollective_, 0,
                      "divergent warpgroup: up to here, warps " +
                          std::to_string(other.warp_.index) + " and " +
                          std::to_string(warp_.index) +
                          " executed different wgmma or setmaxnreg instructions, or descriptors");
}

}  // namespace ptx
