// Remembers the accesses to shared memory that a later one could race with.
#pragma once

#include <optional>

#include "happens_before.h"

namespace ptx {

enum class AccessKind : uint8_t {
  Read,
  Write,
  AsyncWrite,  // by cp.async
  ProxyRead,   // by TMA or wgmma, which go through the async proxy
  ProxyWrite,
  Mbarrier,    // the life of one
  StrongRead,  // atomics and flags, which do not race with each other
  StrongWrite
};

// Whether it lasts beyond its instruction.
constexpr bool isAsynchronous(AccessKind kind) {
  return kind >= AccessKind::AsyncWrite && kind <= AccessKind::Mbarrier;
}

struct Access {
  Time time;
  Mask lanes;
  int line;
  uint16_t bytes;  // a bit for each byte of the cell
  uint8_t warp;
  AccessKind kind;
  Agent agent = kNoAgent;  // who ended it, unless its lanes did
};

class RaceDetector {
 public:
  // No access is wider than a cell, and being aligned, none straddles two.
  static constexpr uint32_t kCellBytes = 16;

  RaceDetector(HappensBefore& order, uint32_t sharedBytes, bool hasAsyncProxy);

  static uint16_t bytesAt(uint32_t offset, uint32_t size) {
    return ((1u << size) - 1) << offset % kCellBytes;
  }

  // Forgets every access. None may be in flight.
  void reset();

  // Records an access, and returns an earlier one that races with it. Two writes of the same kind
  // and value do not race: Triton lets every thread that holds a copy of a value store it, and no
  // order of those changes the result.
  std::optional<Access> record(uint32_t offset, const Access& access, bool sameValue) {
    Cell& cell = weak_[offset / kCellBytes];
    if (access.kind != AccessKind::Read || cell.writes.latest > order_.settled() ||
        !strong_.empty()) {
      return checkAndRecord(offset / kCellBytes, access, sameValue);
    }
    append(cell.reads, access);
    return std::nullopt;
  }

  // From now on, an asynchronous write counts as one by the lane that waited for it.
  void complete(uint32_t offset, uint32_t size, int warp, int lane);
  // The same for a whole cell's access through the async proxy, which may count as an agent's.
  void completeProxied(uint32_t offset, AccessKind kind, int warp, Mask lanes, Agent agent);
  // Drops the writes to these bytes.
  void forget(uint32_t offset, uint32_t size);

  // Returns an ordinary write that no proxy fence lies between and this access of the async proxy.
  std::optional<Access> findUnfenced(uint32_t offset, const Access& access) const;

 private:
  struct Log {
    Time latest = 0;
    std::vector<Access> accesses;
  };
  struct Cell {
    Log reads, writes;
  };

  void append(Log& log, const Access& access) {
    std::vector<Access>& accesses = log.accesses;
    if (log.latest <= order_.settled()) accesses.clear();
    log.latest = std::max(log.latest, access.time);
    if (!accesses.empty() && isRepeat(accesses.back(), access)) {
      accesses.back().lanes |= access.lanes;
      return;
    }
    if (accesses.size() == accesses.capacity()) makeRoom(accesses);
    accesses.push_back(access);
  }

  static bool isRepeat(const Access& a, const Access& b) {
    return a.line == b.line && a.warp == b.warp && a.bytes == b.bytes && a.time == b.time &&
           a.kind == b.kind && a.time != kInFlight;
  }

  std::optional<Access> checkAndRecord(uint32_t cell, const Access& access, bool sameValue);
  std::optional<Access> check(Log& log, const Access& access, bool sameValue);
  Mask unorderedLanes(const Access& earlier, const Access& access) const;
  void noteForProxy(uint32_t cell, const Access& write);
  void makeRoom(std::vector<Access>& accesses) const;

  HappensBefore& order_;
  std::vector<Cell> weak_;
  // Each cell's latest ordinary writes, which a barrier does not settle for the async proxy. Those
  // of cp.async are left out: Triton's kernels hand them to wgmma without a fence.
  std::vector<std::vector<Access>> ordinaryWrites_;
  std::vector<Cell> strong_;  // empty until the first strong access
};

}  // namespace ptx
