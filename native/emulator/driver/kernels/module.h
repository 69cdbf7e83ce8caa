// Loaded modules and their kernels.
#pragma once

#include "driver/memory/address_space.h"
#include "ptx/ptx.h"

namespace emulator {

struct Module {
  static constexpr const char* kNoun = "module";

  CUmodule handle = nullptr;
  ContextPtr context;
  std::shared_ptr<const ptx::Module> code;
  std::vector<AllocationPtr> variables;
  std::map<const ptx::Kernel*, CUfunction> functions;
  std::map<uint64_t, TaskPtr> lastLaunchInStream;

  std::vector<uint64_t> variableAddresses() const;
};

struct Function {
  static constexpr const char* kNoun = "function";

  CUfunction handle = nullptr;
  std::shared_ptr<Module> module;
  const ptx::Kernel* kernel = nullptr;
  int maxDynamicSharedBytes = 0;
  int sharedCarveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;

  int maxThreads() const;
  /// The size from __cluster_dims__. Fails the call if that is missing or too large.
  ptx::Dim3 requiredCluster() const;
};

/// Returns the function with this handle. Fails the call unless it belongs to the current context.
std::shared_ptr<Function> functionArgument(CUfunction handle);

/// Destroys the module, its functions and its variables.
void unload(Module& module);

}  // namespace emulator
