#include "race_detector.h"

#include <algorithm>

namespace ptx {
namespace {

constexpr size_t kShortLog = 32;

void dropEmpty(std::vector<Access>& accesses) {
  auto empty = [](const Access& access) { return !access.bytes || !access.lanes; };
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), empty), accesses.end());
}

bool isWrite(AccessKind kind) {
  return kind != AccessKind::Read && kind != AccessKind::ProxyRead &&
         kind != AccessKind::StrongRead;
}

Time latestOf(const std::vector<Access>& accesses) {
  Time latest = 0;
  for (const Access& access : accesses) latest = std::max(latest, access.time);
  return latest;
}

}  // namespace

RaceDetector::RaceDetector(HappensBefore& order, uint32_t sharedBytes, bool hasAsyncProxy)
    : order_(order),
      weak_((sharedBytes + kCellBytes - 1) / kCellBytes),
      ordinaryWrites_(hasAsyncProxy ? weak_.size() : 0) {}

void RaceDetector::clear() {
  weak_.assign(weak_.size(), {});
  ordinaryWrites_.assign(ordinaryWrites_.size(), {});
  strong_.clear();
}

std::optional<Access> RaceDetector::checkAndRecord(uint32_t cell, const Access& access,
                                                   bool sameValue) {
  bool strong = access.kind >= AccessKind::StrongRead;
  bool writes = isWrite(access.kind);
  auto checkAgainst = [&](Cell& earlier) {
    std::optional<Access> race = check(earlier.writes, access, sameValue);
    return race || !writes ? race : check(earlier.reads, access, false);
  };
  std::optional<Access> race = checkAgainst(weak_[cell]);
  if (!race && !strong && !strong_.empty()) race = checkAgainst(strong_[cell]);
  if (strong) strong_.resize(weak_.size());
  Cell& own = (strong ? strong_ : weak_)[cell];
  append(writes ? own.writes : own.reads, access);
  if (writes && !isAsynchronous(access.kind)) noteForProxy(cell, access);
  return race;
}

void RaceDetector::noteForProxy(uint32_t cell, const Access& write) {
  if (ordinaryWrites_.empty()) return;
  std::vector<Access>& writes = ordinaryWrites_[cell];
  for (Access& earlier : writes) earlier.bytes &= ~write.bytes;
  dropEmpty(writes);
  writes.push_back(write);
}

std::optional<Access> RaceDetector::findUnfenced(uint32_t offset, const Access& access) const {
  for (const Access& write : ordinaryWrites_[offset / kCellBytes]) {
    if (!order_.hasPassed(Fence::Proxy, write.warp, write.lanes, write.time, access.warp,
                          access.lanes))
      return write;
  }
  return std::nullopt;
}

std::optional<Access> RaceDetector::findUnreleased(uint32_t offset, const Access& access,
                                                   int warpsPerBlock) const {
  for (const Access& write : weak_[offset / kCellBytes].writes.accesses) {
    if (write.kind == AccessKind::Write && (write.bytes & access.bytes) &&
        write.warp / warpsPerBlock != access.warp / warpsPerBlock &&
        !order_.hasPassed(Fence::Cluster, write.warp, write.lanes, write.time, access.warp,
                          access.lanes)) {
      return write;
    }
  }
  return std::nullopt;
}

Mask RaceDetector::unorderedLanes(const Access& earlier, const Access& access) const {
  if (earlier.agent == kNoAgent)
    return order_.unordered(earlier.warp, earlier.lanes, earlier.time, access.warp, access.lanes);
  return order_.isOrderedAfter(access.warp, access.lanes, earlier.agent, earlier.time)
             ? 0
             : earlier.lanes;
}

std::optional<Access> RaceDetector::check(Log& log, const Access& access, bool sameValue) {
  if (log.latest <= order_.orderedUpTo()) return std::nullopt;
  // A weak write replaces the accesses that it is ordered after: anything that would race with them
  // also races with the write.
  bool supersedes = isWrite(access.kind) && access.kind != AccessKind::StrongWrite;
  for (Access& earlier : log.accesses) {
    if (!(earlier.bytes & access.bytes)) continue;
    Mask racing = unorderedLanes(earlier, access);
    if (!racing) {
      if (supersedes) earlier.bytes &= ~access.bytes;
    } else if (!sameValue || earlier.kind != access.kind) {
      Access race = earlier;
      race.lanes = racing;
      return race;
    }
  }
  if (supersedes) dropEmpty(log.accesses);
  return std::nullopt;
}

// Compacts a long log before it grows. Of one lane's accesses to the same bytes, only the last is
// needed.
void RaceDetector::makeRoom(std::vector<Access>& accesses) const {
  if (accesses.size() >= kShortLog) {
    std::unordered_map<uint32_t, Mask> later;
    for (auto access = accesses.rbegin(); access != accesses.rend(); ++access) {
      if (isAsynchronous(access->kind)) continue;  // these complete out of order
      Mask& seen = later[uint32_t{access->bytes} << 8 | access->warp];
      access->lanes &= access->time > order_.orderedUpTo() ? ~seen : 0;
      seen |= access->lanes;
    }
    dropEmpty(accesses);
  }
  accesses.reserve(std::max<size_t>(4, 2 * accesses.size()));
}

void RaceDetector::complete(uint32_t offset, uint32_t size, int warp, int lane) {
  Log& log = weak_[offset / kCellBytes].writes;
  auto own = std::find_if(log.accesses.begin(), log.accesses.end(), [&](const Access& access) {
    return access.time == kInFlight && access.warp == warp && access.lanes == laneBit(lane) &&
           access.bytes == bytesAt(offset, size);
  });
  own->time = order_.now();
  log.latest = latestOf(log.accesses);
}

void RaceDetector::completeProxied(uint32_t offset, AccessKind kind, int warp, Mask lanes,
                                   Agent agent, uint32_t size) {
  Cell& cell = weak_[offset / kCellBytes];
  Log& log = isWrite(kind) ? cell.writes : cell.reads;
  const uint16_t otherBytes = ~bytesAt(offset, size);
  auto alike = [&](const Access& access) {
    return access.warp == warp && access.lanes == lanes && access.kind == kind &&
           !(access.bytes & otherBytes);
  };
  auto own = std::find_if(log.accesses.begin(), log.accesses.end(), [&](const Access& access) {
    return access.time == kInFlight && alike(access);
  });
  own->time = order_.now();
  own->agent = agent;
  // Drop the previous access of this kind by the same lanes and agent: a thread that is ordered
  // after the new one is ordered after that one too.
  auto earlier = std::find_if(log.accesses.begin(), own, [&](const Access& access) {
    return access.agent == agent && alike(access);
  });
  if (earlier != own) log.accesses.erase(earlier);
  log.latest = latestOf(log.accesses);
}

void RaceDetector::forget(uint32_t offset, uint32_t size) {
  Log& log = weak_[offset / kCellBytes].writes;
  for (Access& access : log.accesses) access.bytes &= ~bytesAt(offset, size);
  dropEmpty(log.accesses);
  log.latest = latestOf(log.accesses);
}

}  // namespace ptx
