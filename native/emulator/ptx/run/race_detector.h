// Remembers the accesses to shared memory that a later one could race with.
#pragma once

#include <optional>

#include "happens_before.h"

namespace ptx {

// Strong accesses are atomics and flags, which do not race with each other.
enum class AccessKind : uint8_t { Read, Write, AsyncWrite, StrongRead, StrongWrite };

struct Access {
  Time time;
  Mask lanes;
  int line;
  uint16_t bytes;  // a bit for each byte of the cell
  uint8_t warp;
  AccessKind kind;
};

class RaceDetector {
 public:
  // No access is wider than a cell, and being aligned, none straddles two.
  static constexpr uint32_t kCellBytes = 16;

  RaceDetector(HappensBefore& order, uint32_t sharedBytes);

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
  void makeRoom(std::vector<Access>& accesses) const;

  HappensBefore& order_;
  std::vector<Cell> weak_;
  std::vector<Cell> strong_;  // empty until the first strong access
};

}  // namespace ptx
