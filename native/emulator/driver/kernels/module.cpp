#include "module.h"

namespace emulator {

std::vector<uint64_t> Module::variableAddresses() const {
  std::vector<uint64_t> addresses;
  for (const AllocationPtr& variable : variables) addresses.push_back(variable->base);
  return addresses;
}

int Function::maxThreads() const {
  uint64_t limit = kMaxThreadsPerBlock;
  if (kernel->maxThreads) limit = std::min(limit, kernel->maxThreads->count());
  if (kernel->requiredThreads) limit = std::min(limit, kernel->requiredThreads->count());
  return static_cast<int>(limit);
}

ptx::Dim3 Function::requiredCluster() const {
  if (!kernel->cluster) {
    misuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, kernel->name,
           " has no .reqnctapercluster; give the cluster's size with __cluster_dims__");
  }
  const uint64_t blocks = kernel->cluster->count();
  if (blocks == 0 || blocks > ptx::kMaxClusterBlocks) {
    misuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, kernel->name, ": the cluster has ", blocks,
           " blocks, but must have 1 to ", ptx::kMaxClusterBlocks, " blocks");
  }
  return *kernel->cluster;
}

std::shared_ptr<Function> functionArgument(CUfunction handle) {
  currentContext();
  auto function = live<Function>().get(handle);
  requireCurrent(function->module->context, "the function");
  return function;
}

void unload(Module& module) {
  for (const auto& entry : module.functions) live<Function>().remove(entry.second);
  for (const AllocationPtr& variable : module.variables) discard(variable);
  live<Module>().remove(module.handle);
}

}  // namespace emulator
