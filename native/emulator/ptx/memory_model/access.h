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

// Returns the block of this rank in the warp's cluster. Faults unless the lane is ordered after
// that block's start.
Block& reachBlock(Warp& warp, const Instruction& in, int lane, uint32_t rank);

struct SharedLocation {
  Block& block;
  uint32_t offset;
};

// The block that a shared address is in. That is another block only if the instruction allows it.
// Removes the tag from `address`.
Block& blockAt(Warp& warp, const Instruction& in, int lane, uint64_t& address);

// Like locateShared, for an instruction that may allow an address in another block.
SharedLocation locateInCluster(Warp& warp, const Instruction& in, int lane, Space space,
                               uint64_t address, uint32_t size, uint32_t alignment);

// Locates the mbarrier on which a write to `block` will complete. Faults unless it is in that
// block.
Mbarriers::Call locateMbarrierIn(const Block& block, Warp& warp, const Instruction& in, int lane,
                                 Space space, uint64_t address);

void checkAlignment(const Warp& warp, const Instruction& in, int lane, uint64_t address,
                    uint32_t size);

[[noreturn]] void faultRace(const Warp& warp, const Instruction& in, uint32_t offset,
                            const Access& access, const Access& earlier);
[[noreturn]] void faultUnfenced(const Warp& warp, const Instruction& in, uint32_t offset,
                                const Access& access, const Access& earlier);

inline Access accessOf(const Warp& warp, const Instruction& in, Mask lanes, uint32_t offset,
                       uint32_t size, AccessKind kind) {
  Time time = isAsynchronous(kind) ? kInFlight : warp.block.order.now();
  return {time, lanes, in.line, RaceDetector::bytesAt(offset, size), uint8_t(warp.id), kind};
}

// Records an access by the lanes with a block's race detector, and faults if it races or lacks a
// proxy fence.
inline void recordAccessIn(Block& block, Warp& warp, const Instruction& in, Mask lanes,
                           uint32_t offset, uint32_t size, AccessKind kind,
                           bool sameValue = false) {
  Access access = accessOf(warp, in, lanes, offset, size, kind);
  if (auto earlier = block.races.record(offset, access, sameValue))
    faultRace(warp, in, offset, access, *earlier);
  if (kind != AccessKind::ProxyRead && kind != AccessKind::ProxyWrite) return;
  if (auto earlier = block.races.findUnfenced(offset, access))
    faultUnfenced(warp, in, offset, access, *earlier);
}

// Like recordAccessIn, for the block that holds `host`, with the checks that apply between blocks.
void recordClusterAccess(Warp& warp, const Instruction& in, Mask lanes, const uint8_t* host,
                         uint32_t size, AccessKind kind, bool sameValue);

inline void recordSharedAccess(Warp& warp, const Instruction& in, Mask lanes, const uint8_t* host,
                               uint32_t size, AccessKind kind, bool sameValue = false) {
  Block& block = warp.block;
  if (block.hasPeers) return recordClusterAccess(warp, in, lanes, host, size, kind, sameValue);
  recordAccessIn(block, warp, in, lanes, host - block.shared.data(), size, kind, sameValue);
}

// Copies the bytes, and returns whether that changed the destination.
inline bool overwrite(uint8_t* destination, const uint8_t* source, size_t size) {
  if (std::memcmp(destination, source, size) == 0) return false;
  std::memcpy(destination, source, size);
  return true;
}

}  // namespace ptx
