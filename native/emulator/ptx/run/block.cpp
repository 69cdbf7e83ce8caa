#include "block.h"

#include <algorithm>

#include "cluster.h"
#include "grid.h"

namespace ptx {

Block::Block(Grid& grid, Cluster& cluster, uint32_t rank)
    : cluster(cluster),
      rank(rank),
      hasPeers(grid.clusterShape.count() > 1),
      shared(grid.sharedBytes()),
      order(cluster.order),
      races(order, grid.sharedBytes(), grid.program.target >= 90),
      barriers(*this),
      mbarriers(*this),
      grid_(grid),
      startAgent_(order.addAgent()) {
  for (int i = 0; i < grid.warpsPerBlock(); ++i)
    warps.emplace_back(grid, *this, i, rank * grid.warpsPerBlock() + i);
}

void Block::start() {
  const Dim3 shape = grid_.clusterShape, within = unflatten(rank, shape);
  index = {cluster.index.x * shape.x + within.x, cluster.index.y * shape.y + within.y,
           cluster.index.z * shape.z + within.z};
  std::fill(shared.begin(), shared.end(), kPoisonByte);
  barriers.reset();
  registers.reset(grid_.kernel, warps.size());
  for (Warp& warp : warps) warp.start();
  if (!hasPeers) return;
  order.releaseAgent(startAgent_, started);
  for (Warp& warp : warps) order.learn(warp.id, kAllLanes, started);
}

void Block::finish() {
  for (Warp& warp : warps) {
    warp.wgmma.finish(warps[warp.index / 4 * 4].wgmma);
    warp.copies.completeAll(warp, kAllLanes);
    warp.stores.finish();
  }
  mbarriers.finish();
  for (const auto& [thread, visit] : visits_) {
    if (endsAfter(visit)) continue;
    visit.warp->fault(FaultKind::Race, *visit.in, visit.lane,
                      "the shared memory" + inCluster() +
                          " may be gone before this access: none of that block's threads waits for "
                          "it, at an mbarrier or a barrier.cluster, before it exits");
  }
  visits_.clear();
}

void Block::noteVisit(const Visit& visit) {
  Visit& latest = visits_[visit.warp->id * kLanes + visit.lane];
  if (visit.time >= latest.time) latest = visit;
}

// A block lasts until its last thread exits, so one thread that is ordered after a visit is enough.
bool Block::endsAfter(const Visit& visit) const {
  for (const Warp& warp : warps) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!order.unordered(visit.warp->id, laneBit(visit.lane), visit.time, warp.id, laneBit(lane)))
        return true;
    }
  }
  return false;
}

std::string Block::inCluster() const {
  return hasPeers ? " of the cluster's block " + std::to_string(rank) : "";
}

}  // namespace ptx
