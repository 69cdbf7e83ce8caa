// Checked access to every state space.
#pragma once

#include <cstring>

#include "block.h"

namespace ptx {

// Where each lane's access lies on the host.
struct Places {
  uint8_t* host[kLanes];
  Mask shared = 0;  // the lanes that are in shared memory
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

// Faults unless all of the bytes exist and allow that use.
uint8_t* locate(Warp& warp, const Instruction& in, int lane, Space space, uint64_t address,
                uint32_t size, Use use);

// Checks alignment too, and counts bank conflicts.
Places locate(Warp& warp, const Instruction& in, Mask active, const Addresses& addresses,
              uint32_t size, Use use);

void checkAlignment(const Warp& warp, const Instruction& in, int lane, uint64_t address,
                    uint32_t size);

[[noreturn]] void faultRace(const Warp& warp, const Instruction& in, uint32_t offset,
                            const Access& access, const Access& earlier);

// Tells the race detector of an access that the lanes make jointly.
inline void touchShared(Warp& warp, const Instruction& in, Mask lanes, const uint8_t* host,
                        uint32_t size, AccessKind kind, bool sameValue = false) {
  Block& block = warp.block;
  auto offset = static_cast<uint32_t>(host - block.shared.data());
  Time time = kind == AccessKind::AsyncWrite ? kInFlight : block.order.now();
  Access access{
      time, lanes, in.line, RaceDetector::bytesAt(offset, size), static_cast<uint8_t>(warp.index),
      kind};
  if (auto earlier = block.races.record(offset, access, sameValue))
    faultRace(warp, in, offset, access, *earlier);
}

// True if that changed the destination.
inline bool overwrite(uint8_t* destination, const uint8_t* source, size_t size) {
  if (std::memcmp(destination, source, size) == 0) return false;
  std::memcpy(destination, source, size);
  return true;
}

}  // namespace ptx
