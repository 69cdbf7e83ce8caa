// Checked access to every state space.
#pragma once

#include <cstring>

#include "ptx/run/block.h"

namespace ptx {

// The host address of each lane's access.
struct HostAddresses {
  uint8_t* host[kLanes];
  Mask shared = 0;  // the lanes that access shared memory
};

// The address of each lane: a register, plus an offset.
struct Addresses {
  const Row* base;
  int64_t offset;
  Space space;
  bool wide;

  Addresses(const Warp& warp, const Instruction& in, int operand)
      : base(&warp.row(in, operand)),
        offset(in.offset),
        space(in.mode.space),
        wide(in.mode.wideAddress) {}
  uint64_t operator[](int lane) const { return readValue(base, lane, wide) + offset; }
};

enum class Use : uint8_t { Read, Write, Atomic };

// Returns the host address of one lane's access. Faults unless all of the bytes exist and allow
// that use.
uint8_t* locate(Warp& warp, const Instruction& in, int lane, Space space, uint64_t address,
                uint32_t size, Use use);

// The same for every active lane. It also checks alignment, and counts bank conflicts.
HostAddresses locate(Warp& warp, const Instruction& in, Mask active, const Addresses& addresses,
                     uint32_t size, Use use);

// Returns the offset in shared memory of a range. Faults if the range is misaligned or is not in
// shared memory.
uint32_t locateShared(Warp& warp, const Instruction& in, int lane, Space space, uint64_t address,
                      uint32_t size, uint32_t alignment);

void checkAlignment(const Warp& warp, const Instruction& in, int lane, uint64_t address,
                    uint32_t size);

[[noreturn]] void faultRace(const Warp& warp, const Instruction& in, uint32_t offset,
                            const Access& access, const Access& earlier);
[[noreturn]] void faultUnfenced(const Warp& warp, const Instruction& in, uint32_t offset,
                                const Access& access, const Access& earlier);

inline Access accessOf(const Warp& warp, const Instruction& in, Mask lanes, uint32_t offset,
                       uint32_t size, AccessKind kind) {
  Time time = isAsynchronous(kind) ? kInFlight : warp.block.order.now();
  return {time, lanes, in.line, RaceDetector::bytesAt(offset, size), uint8_t(warp.index), kind};
}

// Records an access by the lanes with the race detector, and faults if it races or lacks a proxy
// fence.
inline void recordSharedAccess(Warp& warp, const Instruction& in, Mask lanes, const uint8_t* host,
                               uint32_t size, AccessKind kind, bool sameValue = false) {
  Block& block = warp.block;
  auto offset = static_cast<uint32_t>(host - block.shared.data());
  Access access = accessOf(warp, in, lanes, offset, size, kind);
  if (auto earlier = block.races.record(offset, access, sameValue))
    faultRace(warp, in, offset, access, *earlier);
  if (kind != AccessKind::ProxyRead && kind != AccessKind::ProxyWrite) return;
  if (auto earlier = block.races.findUnfenced(offset, access))
    faultUnfenced(warp, in, offset, access, *earlier);
}

// Copies the bytes, and returns whether that changed the destination.
inline bool overwrite(uint8_t* destination, const uint8_t* source, size_t size) {
  if (std::memcmp(destination, source, size) == 0) return false;
  std::memcpy(destination, source, size);
  return true;
}

}  // namespace ptx
