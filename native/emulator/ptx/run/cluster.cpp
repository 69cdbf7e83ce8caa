#include "cluster.h"

#include <algorithm>
#include <set>
#include <utility>

#include "grid.h"

namespace ptx {
namespace {

// The cluster yields to others after this many rounds that polled memory, or this many in a row
// that changed nothing while a warp wanted a ticket.
constexpr int kPollingRoundsPerTurn = 16;
// Hashing a cluster's state costs more than a round of a spin loop. So cycles are looked for only
// from the 32nd to the 4,096th round since memory last changed.
constexpr uint64_t kFirstHashedRound = 32, kLastHashedRound = 4096;
// The hash leaves out the iteration counters that decide when a warp yields, so one repeated hash
// does not prove a cycle.
constexpr uint64_t kRepeatsForProof = 8;
// A stalled round advances the clock by 1 ms, so a wait counts as a deadlock after one emulated
// minute.
constexpr uint64_t kMaxStalledRounds = 60000, kNanosecondsPerStalledRound = 1000000;

}  // namespace

Cluster::Cluster(Grid& grid)
    : order(grid.clusterShape.count() * grid.warpsPerBlock(), grid.clusterShape.count() > 1),
      barrier(*this),
      grid_(grid) {
  for (uint32_t rank = 0; rank < grid.clusterShape.count(); ++rank) {
    for (Warp& warp : blocks.emplace_back(grid, *this, rank).warps) warps_.push_back(&warp);
  }
}

void Cluster::start(uint64_t linear) {
  linearIndex = linear;
  index = unflatten(linear, grid_.clusters);
  // Time is not reset between clusters, so the logs need clearing only when it is about to
  // overflow.
  order.orderAllWithFences();
  if (order.now() >= kInFlight / 2) {
    order.rewind();
    for (Block& block : blocks) block.races.clear();
  }
  barrier.reset(warps_.size());
  for (Block& block : blocks) block.start();
}

Block& Cluster::blockHolding(const uint8_t* host) {
  return *std::find_if(blocks.begin(), blocks.end(),
                       [&](const Block& block) { return block.holds(host); });
}

Turn Cluster::run() {
  for (int pollingRounds = 0, ticketRounds = 0;
       std::max(pollingRounds, ticketRounds) < kPollingRoundsPerTurn;) {
    if (grid_.cancelled()) faultSpinning("the launch was cancelled");
    if (!finishRound()) return Turn::Signalled;
    const Round round = std::exchange(round_, {});
    const uint64_t progress = grid_.changes - grid_.clockReadings;
    const bool idle = std::exchange(progressSeen_, progress) == progress;
    ticketRounds = round.wantsTicket && idle ? ticketRounds + 1 : 0;
    pollingRounds += std::exchange(polled_, false);
    if (round.wantsTicket) continue;
    if (!round.ran) {
      finish();
      return Turn::Ended;
    }
    if (round.yielded) watchForRepeats();
    watchForStall(idle && round.allWait);
    if (repeatsForever()) break;
  }
  return Turn::Waits;
}

bool Cluster::finishRound() {
  for (; round_.next < warps_.size(); ++round_.next) {
    Warp& warp = *warps_[round_.next];
    if (!warp.live() || warp.blocked) continue;
    if (!warp.wantsTicket()) warp.run();
    if (warp.hasSignalled()) return false;
    round_.ran = true;
    round_.yielded |= warp.yielded();
    round_.allWait &= warp.awaited().has_value();
    round_.wantsTicket |= warp.wantsTicket();
  }
  return true;
}

bool Cluster::wantsTicket() const {
  return std::any_of(warps_.begin(), warps_.end(), [](Warp* warp) { return warp->wantsTicket(); });
}

void Cluster::takeTickets() {
  for (Warp* warp : warps_) {
    if (warp->wantsTicket()) warp->run();
  }
}

// No warp can run. Blocks end together, so that an access to one whose threads have all exited is
// reported in the same way whichever block ran first.
void Cluster::finish() {
  for (Block& block : blocks) {
    block.registers.faultIfWaiting();
    block.barriers.faultIfWaiting();
  }
  barrier.faultIfWaiting();
  for (Block& block : blocks) block.finish();
}

// Detects waits for mbarriers that cannot end. While every runnable warp is waiting for an
// mbarrier, the clock advances quickly, so that a wait with a timeout reaches it first.
void Cluster::watchForStall(bool stalled) {
  if (!stalled) {
    stalledRounds_ = 0;
    return;
  }
  for (Block& block : blocks) block.registers.faultIfWaiting();
  grid_.clock += kNanosecondsPerStalledRound;
  if (++stalledRounds_ < kMaxStalledRounds && !repeatsForever()) return;
  const Warp* first = nullptr;
  std::set<std::pair<uint32_t, uint32_t>> named;
  std::string problem = "deadlock: no wait for an mbarrier can end";
  for (const Warp* warp : warps_) {
    if (!warp->awaited() || !named.emplace(warp->block.rank, warp->awaited()->offset).second)
      continue;
    if (!first) first = warp;
    problem += "; for line " + std::to_string(warp->awaited()->in->line) + ", " +
               warp->block.mbarriers.describe(warp->awaited()->offset);
  }
  first->fault(FaultKind::Deadlock, *first->awaited()->in, first->awaited()->lane, problem);
}

// Brent's cycle detection: compares each round's state with the one saved at the last power-of-two
// round.
void Cluster::watchForRepeats() {
  if (std::exchange(changesSeen_, grid_.changes) != grid_.changes) idleRounds_ = repeats_ = 0;
  if (++idleRounds_ < kFirstHashedRound || idleRounds_ > kLastHashedRound) return;
  uint64_t state = 0;
  for (const Warp* warp : warps_) state = state * 31 + warp->fingerprint();
  if (idleRounds_ > kFirstHashedRound && state == savedState_) ++repeats_;
  if ((idleRounds_ & (idleRounds_ - 1)) == 0) savedState_ = state;
}

bool Cluster::repeatsForever() const {
  return repeats_ >= kRepeatsForProof && changesSeen_ == grid_.changes;
}

void Cluster::faultSpinning(const std::string& problem) const {
  auto suspicion = [](const Warp* warp) {
    return std::tuple(warp->live() != 0, warp->hasLooped(), !warp->blocked, !warp->awaited());
  };
  const Warp* suspect =
      *std::max_element(warps_.begin(), warps_.end(),
                        [&](const Warp* a, const Warp* b) { return suspicion(a) < suspicion(b); });
  suspect->faultAtLastBackEdge(problem);
}

}  // namespace ptx
