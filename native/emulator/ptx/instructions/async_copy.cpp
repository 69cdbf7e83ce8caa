// cp.async, with commit_group, wait_group and wait_all.
#include "lanewise.h"
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

// The operands are the destination, the source, the source's offset and src-size. `mode.count` is
// cp-size.
//
// The bytes are copied at the wait. They are also copied here, so that the race detector can tell
// whether two copies to one address write the same value. No thread can observe this early copy,
// because reading the destination before the wait is a fault.
void issue(Warp& warp, const Instruction& in, Mask active) {
  const uint8_t size = in.mode.count;
  HostAddresses located = locate(warp, in, active, Addresses(warp, in, 0), size, Use::Write);
  uint8_t* shared = warp.block.shared.data();
  for (int lane : Lanes(active)) {
    uint64_t address = readWide(&warp.row(in, 1), lane) + readWide(&warp.row(in, 2), lane);
    uint32_t sourceSize = warp.row(in, 3)[lane];
    if (sourceSize > size) {
      warp.fault(FaultKind::IllegalInstruction, in, lane,
                 "the source size " + std::to_string(sourceSize) + " exceeds the copy's " +
                     std::to_string(size));
    }
    AsyncCopies::Copy copy{nullptr, uint32_t(located.host[lane] - shared), size,
                           uint8_t(sourceSize)};
    if (sourceSize > 0) {
      checkAlignment(warp, in, lane, address, size);
      copy.source = locate(warp, in, lane, Space::Global, address, sourceSize, Use::Read);
    }
    bool changed = copy.writeTo(shared);
    warp.grid.changes += changed;
    recordSharedAccess(warp, in, laneBit(lane), located.host[lane], size, AccessKind::AsyncWrite,
                       !changed);
    warp.copies.issue(lane, copy);
  }
}

uint32_t sizeUnlessIgnored(uint32_t size, uint32_t ignore) { return size & ~ignore; }

void decodeCopy(Decoder& d) {
  d.requireTarget(80);
  bool levelTwoOnly = d.requiredChoice({"ca", "cg"}) == 1;
  Mode mode, sourceMode;
  mode.space = takeSpace(d);
  sourceMode.space = takeSpace(d);
  d.require(mode.space == Space::Shared && sourceMode.space == Space::Global,
            "this needs .shared.global");
  size_t hints = takeL2Hints(d);
  d.operandCount(3 + hints, 4 + hints);
  uint64_t size = d.immediate(2);
  d.require(size == 16 || (!levelTwoOnly && (size == 4 || size == 8)),
            "the size must be 16, or with .ca 4 or 8");
  mode.count = size;

  Slot sourceSize = d.constant(size);
  if (d.has(3 + hints)) {
    sourceSize = d.registerBits(d.operand(3)) == 1
                     ? d.compute(lanewise<sizeUnlessIgnored>, Type::U32,
                                 {sourceSize, d.source(3, Type::Pred)})
                     : d.source(3, Type::U32);
  }
  Address to = d.address(0, mode), from = d.address(1, sourceMode);
  d.emit(issue, {}, {to.base, from.base, d.constant(from.offset), sourceSize}, mode).offset =
      to.offset;
}

void commit(Warp& warp, const Instruction&, Mask active) { warp.copies.commit(active); }
void waitForAll(Warp& warp, const Instruction&, Mask active) {
  warp.copies.completeAll(warp, active);
}
void waitForGroups(Warp& warp, const Instruction& in, Mask active) {
  warp.copies.completeGroups(warp, active, warp.row(in, 0)[0]);
}

template <Handler H>
void decodeWithoutOperands(Decoder& d) {
  d.requireTarget(80);
  d.operandCount(0);
  d.emit(H, {}, {});
}

void decodeWaitForGroups(Decoder& d) {
  d.requireTarget(80);
  d.operandCount(1);
  d.emit(waitForGroups, {}, {d.constant(d.immediate(0))});
}

}  // namespace

void addAsyncCopy(Opcodes& opcodes) {
  opcodes.add("cp.async", decodeCopy);
  opcodes.add("cp.async.commit_group", decodeWithoutOperands<commit>);
  opcodes.add("cp.async.wait_all", decodeWithoutOperands<waitForAll>);
  opcodes.add("cp.async.wait_group", decodeWaitForGroups);
}

}  // namespace ptx
