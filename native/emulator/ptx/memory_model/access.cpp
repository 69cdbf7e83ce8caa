#include "access.h"

#include "bank_conflicts.h"
#include "ptx/run/cluster.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

std::string describe(Space space, uint64_t address, uint32_t size, Use use) {
  static constexpr const char* kSpaces[] = {"generic", "global", "constant",
                                            "shared",  "local",  "parameter"};
  static constexpr const char* kUses[] = {"read", "write", "atomic update"};
  return std::string(kUses[int(use)]) + " of " + std::to_string(size) + " bytes at " +
         kSpaces[int(space)] + " address " + hex(address);
}

[[noreturn]] void faultGlobal(Warp& warp, const Instruction& in, int lane, uint64_t address,
                              uint32_t size, Use use) {
  const GlobalMemory::Range& range = warp.grid.rangeAt(address);
  std::string why =
      range.size == 0 ? range.problem
      : address - range.base + size > range.size
          ? "it runs out of bounds, past the end of " + std::to_string(range.size) + " bytes"
          : "the memory is read-only";
  warp.fault(FaultKind::IllegalAddress, in, lane,
             "illegal " + describe(Space::Global, address, size, use) + ": " + why);
}

inline uint8_t* locateGlobal(Warp& warp, const Instruction& in, int lane, uint64_t address,
                             uint32_t size, Use use) {
  const GlobalMemory::Range& range = warp.grid.rangeAt(address);
  uint64_t offset = address - range.base;
  if (range.size == 0 || offset + size > range.size || (use != Use::Read && !range.writable)) {
    faultGlobal(warp, in, lane, address, size, use);
  }
  return range.host + offset;
}

// Shared, local or parameter memory, whose addresses have 32 bits.
struct Region {
  uint8_t* host;
  uint32_t base, size;

  bool holds(uint32_t address, uint32_t bytes) const {
    return uint64_t{address - base} + bytes <= size;
  }
};

Region regionOf(Warp& warp, int lane, Space space) {
  if (space == Space::Shared)
    return {warp.block.shared.data(), kSharedBase, warp.grid.sharedBytes()};
  if (space == Space::Local) return {warp.localMemory(lane), kLocalBase, warp.localBytes()};
  return {const_cast<uint8_t*>(warp.grid.launch.parameters.data()), 0,
          warp.grid.kernel.parameterBytes};
}

std::string describeRace(const Warp& warp, uint32_t offset, const Access& access,
                         const Access& earlier) {
  static constexpr const char* kKinds[] = {"read",
                                           "write",
                                           "asynchronous write",
                                           "async-proxy read",
                                           "async-proxy write",
                                           "write by st.async",
                                           "initialization of an mbarrier",
                                           "atomic or volatile read",
                                           "atomic write"};
  const Warp& other = warp.block.cluster.warp(earlier.warp);
  return "shared-memory race at offset " + std::to_string(offset) + ": this " +
         kKinds[int(access.kind)] + " is not ordered after the " + kKinds[int(earlier.kind)] +
         " by thread " + std::to_string(other.thread(firstLane(earlier.lanes))) +
         other.block.inCluster() + " at PTX line " + std::to_string(earlier.line) + " (" +
         warp.grid.program.lineText(earlier.line) + "), ";
}

}  // namespace

uint8_t* locate(Warp& warp, const Instruction& in, int lane, Space space, uint64_t address,
                uint32_t size, Use use) {
  if (space == Space::Generic) space = spaceOf(address);
  if (space < Space::Shared) return locateGlobal(warp, in, lane, address, size, use);
  Region region = regionOf(warp, lane, space);
  auto narrow = static_cast<uint32_t>(address);
  if (!region.holds(narrow, size)) {
    warp.fault(FaultKind::IllegalAddress, in, lane,
               "out-of-bounds " + describe(space, narrow, size, use) + ": offset " +
                   std::to_string(static_cast<int32_t>(narrow - region.base)) + " in a space of " +
                   std::to_string(region.size) + " bytes");
  }
  if ((space == Space::Param && use != Use::Read) ||
      (space == Space::Local && use == Use::Atomic)) {
    warp.fault(
        FaultKind::IllegalAddress, in, lane,
        "illegal " + describe(space, narrow, size, use) + ": that state space does not allow it");
  }
  return region.host + (narrow - region.base);
}

uint32_t locateShared(Warp& warp, const Instruction& in, int lane, Space space, uint64_t address,
                      uint32_t size, uint32_t alignment) {
  if (space == Space::Generic && spaceOf(address) != Space::Shared)
    warp.fault(FaultKind::IllegalAddress, in, lane, hex(address) + " is not in shared memory");
  if (address % alignment != 0) {
    warp.fault(FaultKind::MisalignedAddress, in, lane,
               "misaligned shared address " + hex(address) + ": it must be a multiple of " +
                   std::to_string(alignment));
  }
  return locate(warp, in, lane, space, address, size, Use::Write) - warp.block.shared.data();
}

Block& reachBlock(Warp& warp, const Instruction& in, int lane, uint32_t rank) {
  Block& block = warp.block.cluster.blocks[rank];
  if (&block != &warp.block && !block.hasStartedFor(warp, lane)) {
    warp.fault(FaultKind::Race, in, lane,
               "this access to the shared memory" + block.inCluster() +
                   " is not ordered after that block's start: a barrier.cluster must come first");
  }
  return block;
}

Block& blockAt(Warp& warp, const Instruction& in, int lane, uint64_t& address) {
  uint32_t rank = tagOf(address) - 1;
  if (!in.mode.remote || rank >= warp.block.cluster.blocks.size()) return warp.block;
  address = withTag(address, 0);
  return reachBlock(warp, in, lane, rank);
}

SharedLocation locateInCluster(Warp& warp, const Instruction& in, int lane, Space space,
                               uint64_t address, uint32_t size, uint32_t alignment) {
  bool shared = space == Space::Shared || spaceOf(address) == Space::Shared;
  Block& block = shared ? blockAt(warp, in, lane, address) : warp.block;
  return {block, locateShared(warp, in, lane, space, address, size, alignment)};
}

Mbarriers::Call locateMbarrierIn(const Block& block, Warp& warp, const Instruction& in, int lane,
                                 Space space, uint64_t address) {
  SharedLocation found =
      locateInCluster(warp, in, lane, space, address, Mbarriers::kBytes, Mbarriers::kBytes);
  if (&found.block != &block) {
    warp.fault(FaultKind::IllegalAddress, in, lane,
               "the mbarrier must be in the same block as the destination");
  }
  return {warp, in, laneBit(lane), found.offset};
}

void checkAlignment(const Warp& warp, const Instruction& in, int lane, uint64_t address,
                    uint32_t size) {
  if ((address & (size - 1)) == 0) return;
  warp.fault(FaultKind::MisalignedAddress, in, lane,
             "misaligned address " + hex(address) + " for an access of " + std::to_string(size) +
                 " bytes");
}

HostAddresses locate(Warp& warp, const Instruction& in, Mask active, const Addresses& addresses,
                     uint32_t size, Use use) {
  HostAddresses located;
  Row offsets;
  Mask remote = 0;
  const Region shared = regionOf(warp, 0, Space::Shared);
  for (int lane : Lanes(active)) {
    uint64_t address = addresses[lane];
    if (address & (size - 1)) checkAlignment(warp, in, lane, address, size);
    Space space = addresses.space == Space::Generic ? spaceOf(address) : addresses.space;
    if (space == Space::Shared && shared.holds(address, size)) {
      offsets[lane] = static_cast<uint32_t>(address) - kSharedBase;
      located.host[lane] = shared.host + offsets[lane];
      located.shared |= laneBit(lane);
    } else if (space == Space::Global) {
      located.host[lane] = locateGlobal(warp, in, lane, address, size, use);
    } else if (space == Space::Shared && warp.block.hasPeers) {
      auto [block, offset] = locateInCluster(warp, in, lane, space, address, size, size);
      located.host[lane] = &block.shared[offset];
      remote |= laneBit(lane);
    } else {
      located.host[lane] = locate(warp, in, lane, space, address, size, use);
    }
  }
  if (uint32_t conflicts = located.shared ? countBankConflicts(offsets, located.shared, size) : 0) {
    warp.grid.statistics.bankConflicts += conflicts;
    warp.grid.statistics.bankConflictsByLine[in.line] += conflicts;
  }
  located.shared |= remote;
  return located;
}

void recordClusterAccess(Warp& warp, const Instruction& in, Mask lanes, const uint8_t* host,
                         uint32_t size, AccessKind kind, bool sameValue) {
  Block& block = warp.block.holds(host) ? warp.block : warp.block.cluster.blockHolding(host);
  const uint32_t offset = host - block.shared.data();
  recordAccessIn(block, warp, in, lanes, offset, size, kind, sameValue);
  if (&block != &warp.block) block.noteVisit({&warp, &in, firstLane(lanes), block.order.now()});
  if (kind != AccessKind::Read && kind != AccessKind::StrongRead) return;
  Access access = accessOf(warp, in, lanes, offset, size, kind);
  if (auto write = block.races.findUnreleased(offset, access, block.warps.size())) {
    warp.fault(FaultKind::Race, in, firstLane(lanes),
               describeRace(warp, offset, access, *write) +
                   "since no release with the scope .cluster lies between them");
  }
}

void faultRace(const Warp& warp, const Instruction& in, uint32_t offset, const Access& access,
               const Access& earlier) {
  const char* why =
      earlier.kind == AccessKind::Mbarrier ? "which has not been invalidated"
      : earlier.kind == AccessKind::ProxyWrite || earlier.kind == AccessKind::AsyncStore
          ? "since no wait for its mbarrier lies between them"
      : earlier.time == kInFlight ? "which that thread has not waited for"
                                  : "since no barrier lies between them";
  warp.fault(FaultKind::Race, in, firstLane(access.lanes),
             describeRace(warp, offset, access, earlier) + why);
}

void faultUnfenced(const Warp& warp, const Instruction& in, uint32_t offset, const Access& access,
                   const Access& earlier) {
  warp.fault(
      FaultKind::Race, in, firstLane(access.lanes),
      describeRace(warp, offset, access, earlier) + "since no fence.proxy.async lies between them");
}

}  // namespace ptx
