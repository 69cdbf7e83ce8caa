// The instructions that exist only for clusters: barrier.cluster, mapa and st.async.
#include "ptx/run/cluster.h"

#include <algorithm>

#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/memory_model/access.h"

namespace ptx {
namespace {

void arrive(Warp& warp, const Instruction& in, const LaneGroup& group) {
  warp.block.cluster.barrier.arrive(warp, in, group.lanes());
}

void wait(Warp& warp, const Instruction& in, const LaneGroup& group) {
  warp.block.cluster.barrier.wait(warp, in, group.lanes());
}

void decodeBarrier(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(0);
  const bool arrives = d.requiredChoice({"wait", "arrive"});
  Mode mode;
  mode.aligned = d.flag("aligned");
  if (!arrives) d.flag("acquire");
  if (arrives && d.choice({"release", "relaxed"}) == 1) mode.order = Order::Relaxed;
  d.emitCollective(arrives ? arrive : wait, {}, {d.constant(kAllLanes)}, mode);
}

// A rank outside the cluster faults only when the address is used, because a compiler may move mapa
// out of the branch that guards it.
void mapAddress(Warp& warp, const Instruction& in, Mask active) {
  const bool wide = in.mode.type == Type::U64;
  for (int lane : Lanes(active)) {
    uint32_t rank = warp.row(in, 2)[lane];
    uint8_t tag = rank == warp.block.rank ? 0 : 1 + std::min(rank, kMaxClusterBlocks);
    writeValue(&warp.row(in, 0), lane, wide, withTag(readValue(&warp.row(in, 1), lane, wide), tag));
  }
}

void decodeMapAddress(Decoder& d) {
  d.requireTarget(90);
  Mode mode;
  mode.type = d.flag("shared::cluster") ? d.type({Type::U32, Type::U64}) : d.type({Type::U64});
  d.emitSimple(mapAddress, mode.type, {mode.type, Type::U32}, mode);
}

// The operands of st.async. The value has `mode.count` elements.
constexpr int kAddress = 0, kMbarrier = 1, kMbarrierOffset = 2, kValue = 3;

void store(Warp& warp, const Instruction& in, Mask active) {
  if (!warp.block.hasPeers) {
    warp.fault(FaultKind::IllegalInstruction, in, firstLane(active),
               "st.async needs a cluster of more than one block");
  }
  const uint32_t element = bytesOf(in.mode.type), size = element * in.mode.count;
  Addresses addresses(warp, in, kAddress), mbarriers(warp, in, kMbarrier);
  mbarriers.offset = readWide(&warp.row(in, kMbarrierOffset), firstLane(active));
  for (int lane : Lanes(active)) {
    std::vector<uint8_t> bytes(size);
    for (int i = 0; i < in.mode.count; ++i) {
      uint64_t value = readValue(&warp.row(in, kValue + i), lane, element == 8);
      std::memcpy(&bytes[i * element], &value, element);
    }
    auto [block, offset] =
        locateInCluster(warp, in, lane, in.mode.space, addresses[lane], size, size);
    Mbarriers::Call call = locateMbarrierIn(block, warp, in, lane, in.mode.space, mbarriers[lane]);
    block.mbarriers.addLoad(call, {warp, in, lane, block, offset, std::move(bytes)});
  }
}

void decodeStore(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(3);
  d.flag("weak");
  d.requiredChoice({"mbarrier::complete_tx::bytes"});
  Mode mode;
  takeClusterSpace(d, mode);
  d.require(mode.remote, "this needs .shared::cluster or a generic address");
  mode.count = takeVectorLength(d);
  mode.type = d.type(
      {Type::B32, Type::U32, Type::S32, Type::F32, Type::B64, Type::U64, Type::S64, Type::F64});
  d.require(mode.count * bitsOf(mode.type) <= 128, "a vector may have at most 128 bits");
  Mode mbarrierMode = mode;
  Address to = d.address(0, mode), mbarrier = d.address(2, mbarrierMode);
  // A shared address is the low half of a wide one, so the two may differ in width.
  mode.wideAddress &= mbarrierMode.wideAddress;
  d.require(mode.space == mbarrierMode.space, "both addresses must be in the same state space");
  std::vector<Slot> reads{to.base, mbarrier.base, d.constant(mbarrier.offset)};
  for (const Operand& element : d.elements(d.operand(1), mode.count))
    reads.push_back(d.source(element, mode.type));
  d.emit(store, {}, reads, mode).offset = to.offset;
}

}  // namespace

void addClusters(Opcodes& opcodes) {
  opcodes.add("barrier.cluster", decodeBarrier);
  opcodes.add("mapa", decodeMapAddress);
  opcodes.add("st.async", decodeStore);
}

}  // namespace ptx
