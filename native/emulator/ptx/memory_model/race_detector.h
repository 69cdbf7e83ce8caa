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
  AsyncStore,  // by st.async
  Mbarrier,    // an mbarrier, from init until inval
  StrongRead,  // atomics and flags, which do not race with each other
  StrongWrite
};

// Whether the access continues after its instruction has returned.
constexpr bool isAsynchronous(AccessKind kind) {
  return kind >= AccessKind::AsyncWrite && kind <= AccessKind::Mbarrier;
}

struct Access {
  Time time;
  Mask lanes;
  int line;
  uint16_t bytes;  // a bit for each byte of the cell
  uint8_t warp;    // its Warp::id
  AccessKind kind;
  Agent agent = kNoAgent;  // the agent that completed it, if any
};

class RaceDetector {
 public:
  // Shared memory is tracked in cells of this size. No access is wider than a cell, and accesses
  // are aligned, so none spans two cells.
  static constexpr uint32_t kCellBytes = 16;

  RaceDetector(HappensBefore& order, uint32_t sharedBytes, bool hasAsyncProxy);

  static uint16_t bytesAt(uint32_t offset, uint32_t size) {
    return ((1u << size) - 1) << offset % kCellBytes;
  }

  // Forgets every access. None may be in flight.
  void clear();

  // Records an access, and returns an earlier access that races with it, if any. Two writes of the
  // same kind and the same value do not race: Triton lets every thread that holds a copy of a value
  // store it, and their order cannot change the result.
  std::optional<Access> record(uint32_t offset, const Access& access, bool sameValue) {
    Cell& cell = weak_[offset / kCellBytes];
    if (access.kind != AccessKind::Read || cell.writes.latest > order_.orderedUpTo() ||
        !strong_.empty()) {
      return checkAndRecord(offset / kCellBytes, access, sameValue);
    }
    append(cell.reads, access);
    return std::nullopt;
  }

  // Completes a cp.async write. From now on it counts as a write by the lane that waited for it.
  void complete(uint32_t offset, uint32_t size, int warp, int lane);
  // Completes an async-proxy access or an st.async. From now on it counts as an access by `agent`,
  // or by the lanes if that is kNoAgent.
  void completeProxied(uint32_t offset, AccessKind kind, int warp, Mask lanes, Agent agent,
                       uint32_t size = kCellBytes);
  // Drops the writes to these bytes.
  void forget(uint32_t offset, uint32_t size);

  // For an async-proxy access, returns an earlier ordinary write to its cell with no
  // fence.proxy.async between the two, if any.
  std::optional<Access> findUnfenced(uint32_t offset, const Access& access) const;
  // For a read, returns an earlier ordinary write by another block that has passed no release with
  // the cluster's scope, if any.
  std::optional<Access> findUnreleased(uint32_t offset, const Access& access,
                                       int warpsPerBlock) const;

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
    if (log.latest <= order_.orderedUpTo()) accesses.clear();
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
  // Each cell's latest ordinary writes. They are kept past barriers, because a barrier alone does
  // not order them before the async proxy. Writes by cp.async are left out, because Triton's
  // kernels pass them to wgmma without a proxy fence.
  std::vector<std::vector<Access>> ordinaryWrites_;
  std::vector<Cell> strong_;  // empty until the first strong access
};

}  // namespace ptx
