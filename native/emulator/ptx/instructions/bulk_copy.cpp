// cp.async.bulk, cp.reduce.async.bulk and cp.async.bulk.prefetch, with and without a tensor map,
// and their commit_group and wait_group.
#include "lanewise.h"
#include "memory_modifiers.h"
#include "opcodes.h"
#include "ptx/async/tensor_box.h"
#include "ptx/memory_model/access.h"
#include "ptx/memory_model/atomics.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

// The positions of the operands. At kExtent is the size in bytes or, with a tensor map, the first
// of `mode.count` coordinates. `mode.variant` is a reduction's operation.
constexpr int kShared = 0, kGlobalOrMap = 1, kMbarrier = 2, kBlockMask = 3, kExtent = 4;

enum class Direction { Load, Multicast, Store, Reduce };

TypeSet typesFor(int operation) {
  constexpr TypeSet kWords{Type::U32, Type::S32, Type::U64}, kNarrow{Type::F16, Type::BF16};
  if (operation == kAdd) return kWords | kFloats | kNarrow;
  if (operation == kMin || operation == kMax) return kWords | kNarrow | TypeSet{Type::S64};
  if (operation == kIncrement || operation == kDecrement) return {Type::U32};
  return kWords | TypeSet{Type::S64, Type::B32, Type::B64};
}

constexpr uint32_t kChunk = BulkCopy::kChunkBytes;

uint32_t sizeOfRange(Warp& warp, const Instruction& in, int lane) {
  uint32_t size = warp.row(in, kExtent)[lane];
  if (size == 0 || size % kChunk != 0) {
    warp.fault(FaultKind::IllegalInstruction, in, lane,
               "the size is " + std::to_string(size) + ", but must be a positive multiple of 16");
  }
  return size;
}

std::vector<BulkCopy::Chunk> chunksOfRange(Warp& warp, const Instruction& in, int lane,
                                           uint32_t sharedAddress, Use use) {
  uint32_t size = sizeOfRange(warp, in, lane);
  uint32_t offset = locateShared(warp, in, lane, Space::Shared, sharedAddress, size, kChunk);
  uint64_t address = readWide(&warp.row(in, kGlobalOrMap), lane);
  checkAlignment(warp, in, lane, address, kChunk);
  uint8_t* global = locate(warp, in, lane, Space::Global, address, size, use);
  std::vector<BulkCopy::Chunk> chunks;
  for (uint32_t at = 0; at < size; at += kChunk)
    chunks.push_back({global + at, offset + at, kChunk});
  return chunks;
}

// The blocks that a multicast writes to, as a bit for each rank.
Mask blockMaskOf(Warp& warp, const Instruction& in, int lane) {
  const Mask mask = warp.row(in, kBlockMask)[lane] & 0xFFFF;
  const uint64_t blocks = warp.grid.clusterShape.count();
  if (mask == 0 || mask >> blocks) {
    warp.fault(FaultKind::IllegalInstruction, in, lane,
               "the multicast mask is " + hex(mask) + ", but must name some of the cluster's " +
                   std::to_string(blocks) + " blocks, and no others");
  }
  return mask;
}

template <Direction direction>
void issue(Warp& warp, const Instruction& in, Mask active) {
  constexpr bool loads = direction == Direction::Load || direction == Direction::Multicast;
  constexpr Use use = loads ? Use::Read : Use::Write;
  for (int lane : Lanes(active)) {
    std::optional<Mode> reduction;
    if (direction == Direction::Reduce) reduction = in.mode;
    uint64_t sharedAddress = warp.row(in, kShared)[lane];
    Block& block = blockAt(warp, in, lane, sharedAddress);
    std::vector<BulkCopy::Chunk> chunks;
    if (in.mode.count == 0) {
      chunks = chunksOfRange(warp, in, lane, sharedAddress, use);
    } else {
      TensorBox box(warp, in, lane, readWide(&warp.row(in, kGlobalOrMap), lane), in.mode.count);
      std::array<int32_t, TensorMap::kMaxRank> corner{};
      for (int i = 0; i < in.mode.count; ++i) corner[i] = warp.row(in, kExtent + i)[lane];
      chunks = box.chunksAt(corner, sharedAddress, use);
      if (reduction) reduction->type = box.type();
      if (reduction && !typesFor(in.mode.variant).has(box.type())) {
        warp.fault(FaultKind::IllegalInstruction, in, lane,
                   "this reduction is not allowed or not emulated for the tensor map's type");
      }
    }
    if (!loads) {
      warp.stores.issue(lane, {warp, in, lane, block, loads, std::move(chunks), reduction});
      continue;
    }
    const Mbarriers::Call call =
        locateMbarrierIn(block, warp, in, lane, Space::Shared, warp.row(in, kMbarrier)[lane]);
    if (direction == Direction::Load) {
      block.mbarriers.addLoad(call, {warp, in, lane, block, loads, std::move(chunks)});
      continue;
    }
    for (int rank : Lanes(blockMaskOf(warp, in, lane))) {
      Block& target = reachBlock(warp, in, lane, rank);
      target.mbarriers.addLoad(call, {warp, in, lane, target, loads, chunks});
    }
  }
}

// A prefetch changes no result, so this only checks the operands.
void prefetch(Warp& warp, const Instruction& in, Mask active) {
  for (int lane : Lanes(active)) {
    uint64_t address = readWide(&warp.row(in, kGlobalOrMap), lane);
    if (in.mode.count != 0) {
      TensorBox checked(warp, in, lane, address, in.mode.count);
    } else {
      checkAlignment(warp, in, lane, address, kChunk);
      locate(warp, in, lane, Space::Global, address, sizeOfRange(warp, in, lane), Use::Read);
    }
  }
}

template <class T>
T displace(T address, T offset) {
  return address + offset;
}

// Emits a step that adds an address operand's offset to its base. A bulk copy has up to three
// addresses, but an Instruction has only one `offset`.
Slot addressWithOffset(Decoder& d, const Operand& operand, Space space) {
  Mode mode;
  mode.space = space;
  Address address = d.address(operand, mode);
  if (space == Space::Shared) {
    return d.compute(lanewise<displace<uint32_t>>, Type::U32,
                     {address.base, d.constant(address.offset)});
  }
  return d.compute(lanewise<displace<uint64_t>>, Type::U64,
                   {address.base, d.constant(address.offset + windowOf(mode.space))});
}

// Returns the number of the tensor's dimensions, or 0 for a copy without a tensor map.
uint8_t takeRank(Decoder& d) {
  if (!d.flag("tensor")) return 0;
  d.flag("tile");
  return 1 + d.requiredChoice({"1d", "2d", "3d", "4d", "5d"});
}

// Returns a step's operands with the global side filled in: operand `global` is a tensor map with
// its coordinates, or an address whose size is operand `size`.
std::vector<Slot> globalOperands(Decoder& d, size_t rank, size_t global, size_t size) {
  Operand address = d.operand(global);
  std::vector<Operand> extents;
  if (rank) {
    d.require(address.items.size() == 1, "this needs [tensorMap, {coordinates}]");
    extents = d.elements(address.items[0], rank);
    address.items.clear();
  } else {
    extents = {d.operand(size)};
  }
  std::vector<Slot> reads(kExtent, d.constant(0));
  reads[kGlobalOrMap] = addressWithOffset(d, address, rank ? Space::Generic : Space::Global);
  for (const Operand& extent : extents) reads.push_back(d.source(extent, Type::S32));
  return reads;
}

void decodePrefetch(Decoder& d) {
  d.requireTarget(90);
  Mode mode;
  mode.count = takeRank(d);
  for (auto name : {"L2", "global"}) d.requiredChoice({name});
  d.operandCount((mode.count ? 1 : 2) + takeCachePolicy(d));
  d.emit(prefetch, {}, globalOperands(d, mode.count, 0, 1), mode);
}

void decodeCopy(Decoder& d) {
  d.requireTarget(90);
  Mode mode;
  mode.count = takeRank(d);
  const bool reduces = d.opcode() == "cp.reduce.async.bulk", tensor = mode.count != 0;
  const int destination = d.requiredChoice({"global", "shared::cta", "shared::cluster"});
  const bool loads = destination != 0;
  mode.remote = destination == 2;
  const bool multicasts = mode.remote && d.flag("multicast::cluster");
  d.requiredChoice({loads ? "global" : "shared::cta"});
  d.requiredChoice({loads ? "mbarrier::complete_tx::bytes" : "bulk_group"});
  if (reduces) {
    d.require(!loads, "only reductions into global memory are supported");
    constexpr Operation kOperations[] = {kAnd, kOr, kXor, kAdd, kIncrement, kDecrement, kMin, kMax};
    mode.variant =
        kOperations[d.requiredChoice({"and", "or", "xor", "add", "inc", "dec", "min", "max"})];
    if (!tensor) mode.type = d.type(typesFor(mode.variant));
    if (kHalves.has(mode.type) && mode.variant == kAdd) d.requiredChoice({"noftz"});
  }
  const size_t mbarrier = tensor ? 2 : 3;
  d.operandCount(mbarrier + loads + multicasts + takeCachePolicy(d));

  std::vector<Slot> reads = globalOperands(d, mode.count, loads ? 1 : 0, 2);
  reads[kShared] = addressWithOffset(d, d.operand(loads ? 0 : 1), Space::Shared);
  if (loads) reads[kMbarrier] = addressWithOffset(d, d.operand(mbarrier), Space::Shared);
  if (multicasts) reads[kBlockMask] = d.source(mbarrier + 1, Type::B16);
  d.emit(multicasts ? issue<Direction::Multicast>
         : loads    ? issue<Direction::Load>
         : reduces  ? issue<Direction::Reduce>
                    : issue<Direction::Store>,
         {}, reads, mode);
}

void commit(Warp& warp, const Instruction&, Mask active) { warp.stores.commit(active); }

void wait(Warp& warp, const Instruction& in, Mask active) {
  warp.stores.wait(active, warp.row(in, 0)[0], in.mode.variant);
}

void decodeCommit(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(0);
  d.emit(commit, {}, {});
}

void decodeWait(Decoder& d) {
  d.requireTarget(90);
  d.operandCount(1);
  Mode mode;
  mode.variant = d.flag("read");
  d.emit(wait, {}, {d.constant(d.immediate(0))}, mode);
}

}  // namespace

void addBulkCopies(Opcodes& opcodes) {
  for (auto name : {"cp.async.bulk", "cp.reduce.async.bulk"}) opcodes.add(name, decodeCopy);
  opcodes.add("cp.async.bulk.prefetch", decodePrefetch);
  opcodes.add("cp.async.bulk.commit_group", decodeCommit);
  opcodes.add("cp.async.bulk.wait_group", decodeWait);
}

}  // namespace ptx
