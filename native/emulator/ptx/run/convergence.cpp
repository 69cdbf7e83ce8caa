// How a warp's lanes wait for each other at .aligned instructions, and at instructions with a
// member mask.
#include <algorithm>

#include "warp.h"

namespace ptx {
namespace {

bool isAligned(const Instruction& in) { return in.flow == Flow::Aligned || in.mode.aligned; }

int membersOperand(const Instruction& in) { return in.writes + in.reads - 1; }

// From sm_70 on, lanes at different instructions execute together if the instructions have the same
// opcode and qualifiers.
bool canExecuteTogether(const Instruction& a, const Instruction& b) {
  return !isAligned(a) && !isAligned(b) && a.collective == b.collective &&
         a.mode.variant == b.mode.variant && a.mode.type == b.mode.type;
}

}  // namespace

bool Warp::executeIfAllPresent(const Instruction& in, Mask active) {
  if (in.flow == Flow::Aligned) {
    if (active == kAllLanes) in.execute(*this, in, active);
    return active == kAllLanes;
  }
  const Row& masks = row(in, membersOperand(in));
  Mask members = masks[firstLane(active)];
  if ((members & live_) != active || (active & ~masks.whereEqual(members))) return false;
  LaneGroup group;
  group.add(in, rows_, active);
  in.collective(*this, in, group);
  return true;
}

void Warp::wait(const Path& path, Mask active) {
  const Instruction& in = *path.at;
  if (isAligned(in) && active != path.lanes) {
    fault(FaultKind::IllegalInstruction, in, firstLane(active),
          "divergent .aligned instruction: its guard is true in lanes " + hex(active) + " only");
  }
  moveTo(path, path.lanes & ~active, &in + 1);
  while (active) {
    Mask lanes = active, members = kAllLanes;
    if (in.flow == Flow::Collective) {
      const Row& masks = row(in, membersOperand(in));
      members = masks[firstLane(active)];
      lanes &= masks.whereEqual(members);
    }
    if (Mask outsiders = lanes & ~members) {
      fault(FaultKind::IllegalInstruction, in, firstLane(outsiders),
            "bad member mask: " + hex(members) +
                " leaves out the lane that executes the instruction");
    }
    paths_.push_back({&in, path.frame, lanes, in.rank, members});
    active &= ~lanes;
  }
  executeReadyGroups();
}

void Warp::executeReadyGroups() {
  for (size_t i = 0; i < paths_.size();)
    i = paths_[i].awaited && executeGroupIfReady(Path(paths_[i])) ? 0 : i + 1;
}

bool Warp::executeGroupIfReady(const Path& waiting) {
  const Instruction& in = *waiting.at;
  auto belongs = [&](const Path& path) {
    return path.awaited == waiting.awaited &&
           ((path.at == &in && path.frame == waiting.frame) || canExecuteTogether(*path.at, in));
  };
  LaneGroup group;
  for (const Path& path : paths_) {
    if (belongs(path)) group.add(*path.at, path.frame->rows.data(), path.lanes);
  }
  if (group.lanes() != (in.flow == Flow::Aligned ? kAllLanes : waiting.awaited & live_))
    return false;

  auto absent = std::stable_partition(paths_.begin(), paths_.end(), belongs);
  std::vector<Path> present(paths_.begin(), absent);
  paths_.erase(paths_.begin(), absent);
  for (const Path& path : present) moveTo(path, path.lanes, path.at + 1);
  frame_ = waiting.frame;
  rows_ = frame_->rows.data();
  if (in.flow == Flow::Aligned) {
    in.execute(*this, in, kAllLanes);
  } else {
    in.collective(*this, in, group);
  }
  return true;
}

void Warp::faultMissingLanes(const Path& path) const {
  std::string others;
  for (const Path& other : paths_) {
    if (&other == &path || !(other.lanes & path.awaited)) continue;
    others += ", lanes " + hex(other.lanes) + " wait at line " + std::to_string(other.at->line);
    if (!isAligned(*other.at)) others += " with mask " + hex(other.awaited);
  }
  if (path.at->flow == Flow::Aligned && ~live_)
    others += ", lanes " + hex(~live_) + " have exited or never existed";
  std::string problem = isAligned(*path.at) ? "divergent .aligned instruction"
                                            : "bad member mask: " + hex(path.awaited) +
                                                  " names lanes that cannot come";
  fault(FaultKind::IllegalInstruction, *path.at, firstLane(path.lanes),
        problem + ": lanes " + hex(path.lanes) + " are here" + others);
}

}  // namespace ptx
