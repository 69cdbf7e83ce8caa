#include "race_detector.h"

#include <algorithm>

namespace ptx {
namespace {

constexpr size_t kShortLog = 32;

void dropEmpty(std::vector<Access>& accesses) {
  auto empty = [](const Access& access) { return !access.bytes || !access.lanes; };
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), empty), accesses.end());
}

}  // namespace

RaceDetector::RaceDetector(HappensBefore& order, uint32_t sharedBytes)
    : order_(order), weak_((sharedBytes + kCellBytes - 1) / kCellBytes) {}

// Time runs on from block to block, so that the logs need clearing only when it could overflow.
void RaceDetector::reset() {
  order_.orderAll();
  if (order_.now() < kInFlight / 2) return;
  order_.rewind();
  weak_.assign(weak_.size(), {});
  strong_.clear();
}

std::optional<Access> RaceDetector::checkAndRecord(uint32_t cell, const Access& access,
                                                   bool sameValue) {
  bool strong = access.kind >= AccessKind::StrongRead;
  bool writes = access.kind != AccessKind::Read && access.kind != AccessKind::StrongRead;
  auto checkAgainst = [&](Cell& earlier) {
    std::optional<Access> race = check(earlier.writes, access, sameValue);
    return race || !writes ? race : check(earlier.reads, access, false);
  };
  std::optional<Access> race = checkAgainst(weak_[cell]);
  if (!race && !strong && !strong_.empty()) race = checkAgainst(strong_[cell]);
  if (strong) strong_.resize(weak_.size());
  Cell& own = (strong ? strong_ : weak_)[cell];
  append(writes ? own.writes : own.reads, access);
  return race;
}

std::optional<Access> RaceDetector::check(Log& log, const Access& access, bool sameValue) {
  if (log.latest <= order_.settled()) return std::nullopt;
  // What races with an access that a weak write is ordered after also races with that write.
  bool supersedes = access.kind == AccessKind::Write || access.kind == AccessKind::AsyncWrite;
  for (Access& earlier : log.accesses) {
    if (!(earlier.bytes & access.bytes)) continue;
    Mask racing =
        order_.unordered(earlier.warp, earlier.lanes, earlier.time, access.warp, access.lanes);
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

// Of a lane's like accesses to the same bytes, only the last matters.
void RaceDetector::makeRoom(std::vector<Access>& accesses) const {
  if (accesses.size() >= kShortLog) {
    std::unordered_map<uint32_t, Mask> later;
    for (auto access = accesses.rbegin(); access != accesses.rend(); ++access) {
      if (access->kind == AccessKind::AsyncWrite) continue;  // they complete out of order
      Mask& seen = later[uint32_t{access->bytes} << 8 | access->warp];
      access->lanes &= access->time > order_.settled() ? ~seen : 0;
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
  log.latest = 0;
  for (const Access& access : log.accesses) log.latest = std::max(log.latest, access.time);
}

}  // namespace ptx
