#include "special_registers.h"

#include "ptx/parse/decoder.h"
#include "ptx/run/cluster.h"
#include "ptx/run/grid.h"

namespace ptx {
namespace {

// Each read of a clock register advances the clock by this much, so that a loop that waits for the
// clock ends quickly.
constexpr uint64_t kTicksPerRead = 1000;

uint64_t now(const Warp& warp) { return warp.grid.clock + warp.grid.statistics.warpInstructions; }
Dim3 threadIndex(const Warp& warp, int lane) {
  return unflatten(warp.thread(lane), warp.grid.launch.block);
}
Dim3 indexInCluster(const Warp& warp) { return unflatten(warp.block.rank, warp.grid.clusterShape); }
uint64_t blockNumber(const Warp& warp) {
  return warp.block.cluster.linearIndex * warp.grid.clusterShape.count() + warp.block.rank;
}

struct SpecialRegister {
  std::string_view name;
  uint64_t (*read)(const Warp& warp, int lane);
  bool isClock = false;
};

#define PTX_VALUE(expression)                                                    \
  []([[maybe_unused]] const Warp& warp, [[maybe_unused]] int lane) -> uint64_t { \
    return expression;                                                           \
  }

const SpecialRegister kRegisters[] = {
    {"%tid.x", PTX_VALUE(threadIndex(warp, lane).x)},
    {"%tid.y", PTX_VALUE(threadIndex(warp, lane).y)},
    {"%tid.z", PTX_VALUE(threadIndex(warp, lane).z)},
    {"%ntid.x", PTX_VALUE(warp.grid.launch.block.x)},
    {"%ntid.y", PTX_VALUE(warp.grid.launch.block.y)},
    {"%ntid.z", PTX_VALUE(warp.grid.launch.block.z)},
    {"%ctaid.x", PTX_VALUE(warp.block.index.x)},
    {"%ctaid.y", PTX_VALUE(warp.block.index.y)},
    {"%ctaid.z", PTX_VALUE(warp.block.index.z)},
    {"%nctaid.x", PTX_VALUE(warp.grid.launch.grid.x)},
    {"%nctaid.y", PTX_VALUE(warp.grid.launch.grid.y)},
    {"%nctaid.z", PTX_VALUE(warp.grid.launch.grid.z)},
    {"%clusterid.x", PTX_VALUE(warp.block.cluster.index.x)},
    {"%clusterid.y", PTX_VALUE(warp.block.cluster.index.y)},
    {"%clusterid.z", PTX_VALUE(warp.block.cluster.index.z)},
    {"%nclusterid.x", PTX_VALUE(warp.grid.clusters.x)},
    {"%nclusterid.y", PTX_VALUE(warp.grid.clusters.y)},
    {"%nclusterid.z", PTX_VALUE(warp.grid.clusters.z)},
    {"%cluster_ctaid.x", PTX_VALUE(indexInCluster(warp).x)},
    {"%cluster_ctaid.y", PTX_VALUE(indexInCluster(warp).y)},
    {"%cluster_ctaid.z", PTX_VALUE(indexInCluster(warp).z)},
    {"%cluster_nctaid.x", PTX_VALUE(warp.grid.clusterShape.x)},
    {"%cluster_nctaid.y", PTX_VALUE(warp.grid.clusterShape.y)},
    {"%cluster_nctaid.z", PTX_VALUE(warp.grid.clusterShape.z)},
    {"%cluster_ctarank", PTX_VALUE(warp.block.rank)},
    {"%cluster_nctarank", PTX_VALUE(warp.grid.clusterShape.count())},
    {"%is_explicit_cluster", PTX_VALUE(warp.grid.kernel.cluster ? kTrue : 0)},
    {"%laneid", PTX_VALUE(lane)},
    {"%warpid", PTX_VALUE(warp.index)},
    {"%nwarpid", PTX_VALUE(warp.grid.launch.architecture % 10 == 0 ? 64 : 48)},
    {"%smid", PTX_VALUE(blockNumber(warp) % warp.grid.launch.multiprocessors)},
    {"%nsmid", PTX_VALUE(warp.grid.launch.multiprocessors)},
    {"%gridid", PTX_VALUE(1)},
    {"%lanemask_eq", PTX_VALUE(laneBit(lane))},
    {"%lanemask_lt", PTX_VALUE(lowBits(lane))},
    {"%lanemask_le", PTX_VALUE(lowBits(lane + 1))},
    {"%lanemask_ge", PTX_VALUE(Mask(~lowBits(lane)))},
    {"%lanemask_gt", PTX_VALUE(Mask(~lowBits(lane + 1)))},
    {"%dynamic_smem_size", PTX_VALUE(warp.grid.launch.dynamicSharedBytes)},
    {"%total_smem_size", PTX_VALUE(alignUp(warp.grid.sharedBytes(), 128))},
    {"%clock", PTX_VALUE(now(warp)), true},
    {"%clock_hi", PTX_VALUE(now(warp) >> 32), true},
    {"%clock64", PTX_VALUE(now(warp)), true},
    {"%globaltimer", PTX_VALUE(now(warp)), true},
    {"%globaltimer_lo", PTX_VALUE(now(warp)), true},
    {"%globaltimer_hi", PTX_VALUE(now(warp) >> 32), true},
};

void read(Warp& warp, const Instruction& in, Mask active) {
  const SpecialRegister& special = kRegisters[in.mode.variant];
  if (special.isClock) {
    warp.grid.clock += kTicksPerRead;
    ++warp.grid.changes;
    ++warp.grid.clockReadings;
  }
  for (int lane : Lanes(active)) writeValue(&warp.row(in, 0), lane, true, special.read(warp, lane));
}

}  // namespace

std::optional<Slot> readSpecialRegister(Decoder& d, std::string_view name) {
  // A real driver sets these for cooperative launches and for multi-warp tiles. Libraries read them
  // in code that other kernels never reach, so 0 will do.
  if (name.substr(0, 7) == "%envreg" || name.substr(0, 21) == "%reserved_smem_offset")
    return d.constant(0);
  for (Mode mode; mode.variant < std::size(kRegisters); ++mode.variant) {
    if (kRegisters[mode.variant].name == name) return d.compute(read, Type::U64, {}, mode);
  }
  return std::nullopt;
}

}  // namespace ptx
