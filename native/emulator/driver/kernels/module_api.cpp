// Loading modules, and asking about their kernels.
#include <cstring>

#include "driver/memory/host_memory.h"
#include "image.h"
#include "module.h"

// cuda.h declares this only from CUDA 12.4 on.
extern "C" CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset,
                                       size_t* size);

using namespace emulator;

namespace {

// Only ptxas knows how many registers a kernel uses. With 32 for each thread, registers never limit
// occupancy.
constexpr int kAssumedRegisters = 32;
constexpr uint64_t kSharedAllocationUnit = 128;

// A log buffer among the options of cuModuleLoadDataEx.
class JitLog {
 public:
  JitLog(unsigned count, const CUjit_option* options, void** values, CUjit_option buffer,
         CUjit_option size) {
    for (unsigned i = 0; i < count; ++i) {
      if (options[i] == buffer) buffer_ = static_cast<char*>(values[i]);
      if (options[i] == size) size_ = &values[i];
    }
  }

  void write(const std::string& message) const {
    size_t capacity = size_ ? static_cast<unsigned>(reinterpret_cast<uintptr_t>(*size_)) : 0;
    if (buffer_ == nullptr || capacity == 0) return;
    size_t length = message.copy(buffer_, capacity - 1);
    buffer_[length] = '\0';
    *size_ = reinterpret_cast<void*>(length);
  }

 private:
  char* buffer_ = nullptr;
  void** size_ = nullptr;
};

void addVariables(Module& module) {
  const auto& variables = module.code->variables();
  for (const ptx::Variable& variable : variables) {
    module.variables.push_back(addDeviceAllocation(Allocation::Kind::Variable, module.context,
                                                   variable.size,
                                                   std::max(variable.alignment, 16u)));
    module.variables.back()->writable = !variable.constant;
  }
  std::vector<uint64_t> addresses = module.variableAddresses();
  for (size_t i = 0; i < variables.size(); ++i) {
    std::vector<uint8_t> bytes = module.code->initialBytes(i, addresses);
    std::memcpy(module.variables[i]->contents().get(), bytes.data(), bytes.size());
  }
}

void load(CUmodule* result, const void* image, unsigned count, const CUjit_option* options,
          void** values) {
  currentContext();
  CUmodule& handle = pointee(result);
  require(count == 0 || (options && values), "options or optionValues is null");
  JitLog(count, options, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES)
      .write("");
  JitLog errorLog(count, options, values, CU_JIT_ERROR_LOG_BUFFER,
                  CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  std::shared_ptr<const ptx::Module> code;
  std::string errors;
  try {
    Unlocked unlocked;
    code = decodeImage(image, errors);
  } catch (const Failure&) {
    errorLog.write(errors);
    throw;
  }
  errorLog.write("");
  ContextPtr context = currentContextAfterPeerWork();
  auto module = live<Module>().create();
  module->context = context;
  module->code = code;
  addVariables(*module);
  handle = module->handle;
}

std::shared_ptr<Module> moduleArgument(CUmodule handle) {
  currentContext();
  auto module = live<Module>().get(handle);
  requireCurrent(module->context, "the module");
  return module;
}

int registersOf(const ptx::Kernel& kernel) {
  return kernel.maxRegisters != 0 ? static_cast<int>(kernel.maxRegisters) : kAssumedRegisters;
}

int attributeOf(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return function.maxThreads();
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return function.kernel->staticSharedBytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: {
      uint64_t bytes = 0;
      for (const auto& variable : function.module->variables)
        bytes += variable->writable ? 0 : variable->size;
      return static_cast<int>(bytes);
    }
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return function.kernel->localBytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return registersOf(*function.kernel);
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return function.module->code->target();
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return machine().chip.architecture;
    case CU_FUNC_ATTRIBUTE_CACHE_MODE_CA:
      return 0;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return function.maxDynamicSharedBytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return function.sharedCarveout;
    default:
      misuse(CUDA_ERROR_INVALID_VALUE, "function attribute ", attribute,
             " is unknown or not emulated");
  }
}

int blocksPerSm(const Function& function, int threads, uint64_t dynamicSharedBytes) {
  const Chip& chip = machine().chip;
  if (threads > function.maxThreads() ||
      dynamicSharedBytes > static_cast<uint64_t>(function.maxDynamicSharedBytes))
    return 0;
  int lanes = static_cast<int>(roundUp(threads, kWarpSize));
  int registers = static_cast<int>(roundUp(registersOf(*function.kernel), 8));
  int shared = static_cast<int>(
      roundUp(function.kernel->staticSharedBytes + dynamicSharedBytes + kReservedSharedBytes,
              kSharedAllocationUnit));
  return std::min({chip.blocksPerSm, chip.threadsPerSm / lanes,
                   kRegistersPerSm / (lanes * registers), chip.sharedBytesPerSm / shared});
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return api(__func__, [&] { load(module, image, 0, nullptr, nullptr); });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count,
                            CUjit_option* options, void** values) {
  return api(__func__, [&] { load(module, image, count, options, values); });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api(__func__, [&] {
    Tasks launches;
    for (const auto& entry : moduleArgument(handle)->lastLaunchInStream)
      launches.push_back(entry.second);
    awaitPeerWork();
    if (!allFinished(launches)) await(launches);
    unload(*moduleArgument(handle));
  });
}

CUresult cuModuleGetFunction(CUfunction* result, CUmodule handle, const char* name) {
  return api(__func__, [&] {
    auto module = moduleArgument(handle);
    CUfunction& found = pointee(result);
    const ptx::Kernel* kernel = module->code->findKernel(&pointee(name, "name"));
    if (kernel == nullptr) throw Failure{CUDA_ERROR_NOT_FOUND};
    if (module->functions.count(kernel) == 0) {
      // A real driver loads a kernel lazily at its first lookup, which may synchronize.
      awaitPeerWork();
      module = moduleArgument(handle);
    }
    CUfunction& known = module->functions[kernel];
    if (known == nullptr) {
      auto function = live<Function>().create();
      function->module = module;
      function->kernel = kernel;
      function->maxDynamicSharedBytes = kSharedBytesWithoutOptIn - kernel->staticSharedBytes;
      known = function->handle;
    }
    found = known;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return api(__func__,
             [&] { pointee(value) = attributeOf(*functionArgument(function), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return api(__func__, [&] {
    auto function = functionArgument(handle);
    const ptx::Kernel& kernel = *function->kernel;
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
      int limit = machine().chip.sharedBytesWithOptIn() - kernel.staticSharedBytes;
      require(value >= 0 && value <= limit, kernel.name, " asks for ", value,
              " bytes of dynamic shared memory, but on sm_", machine().chip.architecture,
              " it can have 0 to ", limit);
      function->maxDynamicSharedBytes = value;
    } else {
      require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
              "function attribute ", attribute, " cannot be set");
      require(value >= -1 && value <= 100, "the carveout is ", value,
              ", but must be -1 or a percentage");
      function->sharedCarveout = value;
    }
  });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  return api(__func__, [&] {
    const auto& parameters = functionArgument(function)->kernel->parameters;
    // Not reported, because a program counts the parameters by calling this until it fails.
    if (index >= parameters.size()) throw Failure{CUDA_ERROR_INVALID_VALUE};
    pointee(offset) = parameters[index].offset;
    if (size) *size = parameters[index].size;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction handle, int threads,
                                                     size_t dynamicSharedBytes) {
  return api(__func__, [&] {
    auto function = functionArgument(handle);
    require(threads > 0, "the block size is ", threads, ", but must be positive");
    pointee(blocks) = blocksPerSm(*function, threads, dynamicSharedBytes);
  });
}

// A GPU may hold fewer, because a cluster cannot span two of its groups of multiprocessors.
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction handle,
                                      const CUlaunchConfig* config) {
  return api(__func__, [&] {
    auto function = functionArgument(handle);
    const CUlaunchConfig& launch = pointee(config, "config");
    require(launch.numAttrs == 0, "the config has ", launch.numAttrs,
            " attributes, but they are not emulated; give the kernel __cluster_dims__");
    const ptx::Dim3 cluster = function->requiredCluster();
    const uint64_t threads =
        ptx::Dim3{launch.blockDimX, launch.blockDimY, launch.blockDimZ}.count();
    require(threads > 0 && threads <= kMaxThreadsPerBlock, "the block has ", threads,
            " threads, but must have 1 to ", kMaxThreadsPerBlock);
    pointee(clusters) = blocksPerSm(*function, threads, launch.sharedMemBytes) *
                        machine().chip.multiprocessors / cluster.count();
  });
}
