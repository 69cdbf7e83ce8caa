// Loaded modules and their kernels.
#pragma once

#include "address_space.h"
#include "ptx.h"

namespace emulator {

struct Module {
  static constexpr const char* kNoun = "module";

  CUmodule handle = nullptr;
  ContextPtr context;
  std::shared_ptr<const ptx::Module> code;
  std::vector<AllocationPtr> variables;
  std::map<const ptx::Kernel*, CUfunction> functions;
  std::map<uint64_t, Ticket> lastLaunchInLane;

  std::vector<uint64_t> variableAddresses() const;
};

struct Function {
  static constexpr const char* kNoun = "function";

  CUfunction handle = nullptr;
  std::shared_ptr<Module> module;
  const ptx::Kernel* kernel = nullptr;
  int mostDynamicSharedBytes = 0;
  int sharedCarveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;

  int mostThreads() const;
};

/// The function of a call's argument, which must belong to the current context.
std::shared_ptr<Function> functionArgument(CUfunction handle);

/// Ends the life of the module, its functions and its variables.
void unload(Module& module);

}  // namespace emulator
