#include "warp.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "cluster.h"
#include "grid.h"

namespace ptx {
namespace {

// How many loop iterations a warp, or a diverged path of one, runs before it yields to the others.
constexpr uint32_t kIterationsPerTurn = 1024;

}  // namespace

std::string hex(uint64_t value) {
  char text[20];
  std::snprintf(text, sizeof text, "0x%" PRIx64, value);
  return text;
}

uint64_t hashBytes(uint64_t seed, const void* bytes, size_t size) {
  return seed * 0x9E3779B97F4A7C15 +
         std::hash<std::string_view>()({static_cast<const char*>(bytes), size});
}

Warp::Warp(Grid& grid, Block& block, int index, int id)
    : grid(grid),
      block(block),
      index(index),
      id(id),
      root_(*grid.kernel.body, nullptr, *grid.kernel.body, grid.launch) {}

void Warp::start() {
  live_ = static_cast<Mask>(lowBits(grid.launch.block.count() - thread(0)));
  poison(root_, kAllLanes);
  paths_.assign(1, {root_.function.code.data(), &root_, live_, 0});
  iterations_ = divergedIterations_ = 0;
  polledAddresses_.fill(0);
  polled_ = slept_ = false;
  lastBackEdge_ = nullptr;
  failedWait_.reset();
  wgmma.start();
}

void Warp::run() {
  if (!std::exchange(pause_, std::nullopt)) yielded_ = false;
  awaited_.reset();
  while (live_ && !blocked && !yielded_ && !pause_) advance(takeNextPath());
}

Warp::Path Warp::takeNextPath() {
  auto priority = [](const Path& path) {
    return std::tuple(path.awaited != 0, path.demoted, ~path.frame->depth, path.rank);
  };
  auto best = std::min_element(paths_.begin(), paths_.end(), [&](const Path& a, const Path& b) {
    return priority(a) < priority(b);
  });
  if (best->awaited) faultMissingLanes(*best);
  if (best->demoted) {
    for (Path& path : paths_) path.demoted = false;
  }
  Path next = *best;
  paths_.erase(best);
  return next;
}

// Runs one path until its lanes diverge, must wait, or reach a basic block where other paths could
// rejoin them. Then puts the lanes back in `paths_`.
void Warp::advance(Path path) {
  frame_ = path.frame;
  rows_ = frame_->rows.data();
  const Instruction* code = frame_->function.code.data();
  const bool alone = paths_.empty();
  if (alone) divergedIterations_ = 0;

  for (const Instruction* in = path.at;;) {
    ++grid.statistics.warpInstructions;
    Mask active = path.lanes;
    if (in->guard != kNoSlot)
      active &= rows_[in->guard].whereTrue() ^ (in->guardNegated ? kAllLanes : 0);
    const Instruction* next = in + 1;
    path.at = in;
    if (in->wgmmaUse && active && in->role != Role::Wgmma) wgmma.noteAccess(*in, *frame_, active);

    if (active == 0) {
    } else if (in->flow == Flow::Plain) {
      in->execute(*this, *in, active);
    } else if (in->flow == Flow::Aligned || in->flow == Flow::Collective) {
      if (!executeIfAllPresent(*in, active)) return wait(path, active);
      if (blocked) return moveTo(path, path.lanes, next);
    } else if (in->flow == Flow::Branch && active == path.lanes) {
      next = code + in->target;
      if (next <= in && mustYieldAtBackEdge(*in, active)) return moveTo(path, active, next, true);
    } else if (in->flow == Flow::BeforeTicket || in->flow == Flow::AfterSignal) {
      if (grid.interleaves()) {
        pause_ = in->flow;
        return moveTo(path, path.lanes, next);
      }
    } else {
      moveTo(path, path.lanes & ~active, next);
      switch (in->flow) {
        case Flow::Branch:
          next = code + in->target;
          return moveTo(path, active, next, next <= in && mustYieldAtBackEdge(*in, active));
        case Flow::BranchTable:
          return branchByTable(path, active);
        case Flow::Call:
          return call(path, active);
        case Flow::Return:
          return leave(path, active);
        default:
          return exit(active);
      }
    }
    if (!alone && next->leader) return moveTo(path, path.lanes, next);
    in = next;
  }
}

void Warp::moveTo(Path path, Mask lanes, const Instruction* to, bool demoted) {
  if (lanes)
    resume({to, path.frame, lanes, to->rank <= path.at->rank ? to->backEdgeRank : to->rank, 0,
            demoted});
}

void Warp::resume(Path path) {
  for (Path& other : paths_) {
    if (other.at != path.at || other.frame != path.frame || other.awaited) continue;
    other.lanes |= path.lanes;
    other.rank = std::min(other.rank, path.rank);
    other.demoted &= path.demoted;
    return;
  }
  paths_.push_back(path);
}

// Called at a loop's back edge. Returns true if these lanes must let the warp's other lanes run
// first, because they may be waiting for them, as in a spin lock.
bool Warp::mustYieldAtBackEdge(const Instruction& branch, Mask lanes) {
  lastBackEdge_ = &branch;
  lastBackEdgeLane_ = firstLane(lanes);
  bool unchanged = std::exchange(changesAtLastBackEdge_, grid.changes) == grid.changes;
  bool polled = std::exchange(polled_, false), slept = std::exchange(slept_, false);
  // Only this cluster can complete one of its mbarriers, so yield to its other warps, but not to
  // other clusters.
  if (auto failed = std::exchange(failedWait_, std::nullopt); failed && !polled) {
    awaited_ = failed;
    return yielded_ = true;
  }
  bool spinning = polled && unchanged;
  bool starvesOthers = lanes != live_ && ++divergedIterations_ % kIterationsPerTurn == 0;
  if (spinning) grid.noteSpin();
  if (polled || slept) block.cluster.notePoll();
  bool waits = spinning || slept || (polled && grid.interleaves());
  yielded_ |= waits || ++iterations_ % kIterationsPerTurn == 0;
  return waits || starvesOthers || (yielded_ && lanes == live_);
}

void Warp::notePoll(const Instruction& in, uint64_t address) {
  polled_ |= std::exchange(polledAddresses_[in.line % polledAddresses_.size()], address) == address;
}

void Warp::noteSleep() { slept_ = grid.interleaves(); }

void Warp::branchByTable(const Path& path, Mask active) {
  const Instruction& in = *path.at;
  const std::vector<uint32_t>& table = frame_->function.branchTables[in.target];
  while (active) {
    uint32_t choice = row(in, 0)[firstLane(active)];
    if (choice >= table.size()) {
      fault(FaultKind::IllegalInstruction, in, firstLane(active),
            "branch index " + std::to_string(choice) + " is outside a list of " +
                std::to_string(table.size()));
    }
    Mask lanes = active & row(in, 0).whereEqual(choice);
    const Instruction* to = &frame_->function.code[table[choice]];
    moveTo(path, lanes, to, to <= &in && mustYieldAtBackEdge(in, lanes));
    active &= ~lanes;
  }
}

void Warp::exit(Mask lanes) {
  live_ &= ~lanes;
  ++grid.changes;
  if (live_) {
    executeReadyGroups();
  } else {
    block.barriers.warpExited();
    block.cluster.barrier.warpExited();
  }
}

uint64_t Warp::fingerprint() const {
  uint64_t hash = blocked;
  for (const Path& path : paths_) {
    uint64_t place[] = {reinterpret_cast<uintptr_t>(path.at), path.lanes, path.awaited,
                        path.demoted};
    hash = hashBytes(hash, place, sizeof place);
    for (const Frame* frame = path.frame; frame; frame = frame->caller) {
      hash = hashBytes(hash, frame->rows.data(), frame->function.registerRows * sizeof(Row));
    }
  }
  return hash;
}

void Warp::fault(FaultKind kind, const Instruction& in, int lane,
                 const std::string& problem) const {
  Dim3 threadIndex = unflatten(thread(lane), grid.launch.block);
  throw Fault(kind,
              {grid.kernel.name, in.line, grid.program.lineText(in.line), block.index, threadIndex},
              problem);
}

void Warp::faultAtLastBackEdge(const std::string& problem) const {
  fault(grid.cancelled() ? FaultKind::Cancelled : FaultKind::Deadlock,
        lastBackEdge_ ? *lastBackEdge_ : root_.function.code[0], lastBackEdgeLane_, problem);
}

}  // namespace ptx
