// Checks a launch against the device's limits, and queues it for the interpreter.
#include <cstring>

#include "driver/memory/host_memory.h"
#include "driver/streams/execution.h"
#include "driver/streams/stream.h"
#include "module.h"

using namespace emulator;

namespace {

std::string show(ptx::Dim3 size) { return text("(", size.x, ", ", size.y, ", ", size.z, ")"); }

void requireWithin(const ptx::Kernel& kernel, const char* what, ptx::Dim3 size, ptx::Dim3 limit) {
  if (size.x == 0 || size.y == 0 || size.z == 0 || size.x > limit.x || size.y > limit.y ||
      size.z > limit.z) {
    misuse(CUDA_ERROR_INVALID_VALUE, kernel.name, ": the ", what, " is ", show(size),
           ", but must be from (1, 1, 1) to ", show(limit));
  }
}

void checkCluster(const Function& function, ptx::Dim3 grid) {
  const ptx::Kernel& kernel = *function.kernel;
  if (!kernel.cluster && !kernel.needsCluster) return;
  const ptx::Dim3 cluster = function.requiredCluster();
  if (grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z) {
    misuse(CUDA_ERROR_INVALID_CLUSTER_SIZE, kernel.name, ": the grid is ", show(grid),
           ", but must be a multiple of the cluster, ", show(cluster));
  }
}

void checkShape(const Function& function, const ptx::Launch& launch) {
  const ptx::Kernel& kernel = *function.kernel;
  const ptx::Dim3& block = launch.block;
  requireWithin(kernel, "grid", launch.grid, {kMaxGridX, kMaxGridYZ, kMaxGridYZ});
  checkCluster(function, launch.grid);
  requireWithin(kernel, "block", block, {kMaxThreadsPerBlock, kMaxThreadsPerBlock, kMaxBlockZ});
  require(block.count() <= static_cast<uint64_t>(function.maxThreads()), kernel.name,
          ": the block has ", block.count(), " threads, but the limit is ", function.maxThreads());
  const auto& fixed = kernel.requiredThreads;
  if (fixed && (fixed->x != block.x || fixed->y != block.y || fixed->z != block.z)) {
    misuse(CUDA_ERROR_INVALID_VALUE, kernel.name, ": the block is ", show(block),
           ", but .reqntid says ", show(*fixed));
  }
  require(launch.dynamicSharedBytes <= static_cast<uint32_t>(function.maxDynamicSharedBytes),
          kernel.name, ": the launch asks for ", launch.dynamicSharedBytes,
          " bytes of dynamic shared memory, but the limit is ", function.maxDynamicSharedBytes,
          "; cuFuncSetAttribute can set it as high as ",
          machine().chip.sharedBytesWithOptIn() - kernel.staticSharedBytes);
}

void gatherFromKernelParams(const ptx::Kernel& kernel, void** kernelParams, uint8_t* packed) {
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const ptx::Parameter& parameter = kernel.parameters[i];
    require(kernelParams != nullptr, kernel.name,
            " has parameters, but kernelParams and extra are null");
    if (!isMapped(kernelParams[i], parameter.size)) {
      misuse(CUDA_ERROR_INVALID_VALUE, kernel.name, ": kernelParams[", i, "] is ",
             hex(kernelParams[i]), ", but must be the host address of the parameter's value");
    }
    std::memcpy(packed + parameter.offset, kernelParams[i], parameter.size);
  }
}

void gatherFromExtra(const ptx::Kernel& kernel, void** extra, uint8_t* packed) {
  const void* buffer = nullptr;
  const size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, "extra has the unknown key ", extra[0]);
      size = static_cast<const size_t*>(extra[1]);
    }
  }
  if (kernel.parameterBytes == 0) return;
  require(isMapped(buffer, kernel.parameterBytes) && isMapped(size, sizeof *size),
          "extra must hold the host addresses of a buffer and of its size");
  require(*size >= kernel.parameterBytes, kernel.name, " has ", kernel.parameterBytes,
          " bytes of parameters, but extra holds ", *size);
  std::memcpy(packed, buffer, kernel.parameterBytes);
}

CUresult statusOf(ptx::FaultKind kind) {
  switch (kind) {
    case ptx::FaultKind::IllegalAddress:
      return CUDA_ERROR_ILLEGAL_ADDRESS;
    case ptx::FaultKind::MisalignedAddress:
      return CUDA_ERROR_MISALIGNED_ADDRESS;
    case ptx::FaultKind::IllegalInstruction:
      return CUDA_ERROR_ILLEGAL_INSTRUCTION;
    case ptx::FaultKind::Deadlock:
      return CUDA_ERROR_LAUNCH_TIMEOUT;
    case ptx::FaultKind::Assert:
      return CUDA_ERROR_ASSERT;
    case ptx::FaultKind::StackOverflow:
      return CUDA_ERROR_HARDWARE_STACK_ERROR;
    default:
      return CUDA_ERROR_LAUNCH_FAILED;
  }
}

void interpret(const ptx::Module& code, const ptx::Kernel& kernel, const ptx::Launch& launch,
               TaskExecution& execution) {
  try {
    ptx::Statistics statistics = ptx::run(code, kernel, launch, execution);
    addToCounter("bankConflicts:" + kernel.name, static_cast<long long>(statistics.bankConflicts));
  } catch (const ptx::Fault& fault) {
    if (fault.kind != ptx::FaultKind::Cancelled) execution.fail(statusOf(fault.kind), fault.what());
  }
}

}  // namespace

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ,
                        unsigned dynamicSharedBytes, CUstream streamHandle, void** kernelParams,
                        void** extra) {
  return api(__func__, [&] {
    auto function = functionArgument(handle);
    StreamPtr stream = streamArgument(streamHandle);
    requireCurrent(stream->context, "the stream");
    Module& module = *function->module;
    const ptx::Kernel* kernel = function->kernel;

    ptx::Launch launch;
    launch.grid = {gridX, gridY, gridZ};
    launch.block = {blockX, blockY, blockZ};
    launch.dynamicSharedBytes = dynamicSharedBytes;
    launch.variableAddresses = module.variableAddresses();
    launch.architecture = machine().chip.architecture;
    launch.multiprocessors = machine().chip.multiprocessors;
    launch.interleavedBlocks = machine().interleavedBlocks;
    launch.cancelled = &stream->context->cancelled;
    checkShape(*function, launch);

    require(!kernelParams || !extra, kernel->name, ": give kernelParams or extra, not both");
    launch.parameters.resize(kernel->parameterBytes);
    if (extra) {
      gatherFromExtra(*kernel, extra, launch.parameters.data());
    } else {
      gatherFromKernelParams(*kernel, kernelParams, launch.parameters.data());
    }

    auto run = [code = module.code, kernel,
                launch = std::move(launch)](extension::Execution& execution) {
      interpret(*code, *kernel, launch, TaskExecution::of(execution));
    };
    module.lastLaunchInStream[stream->streamId] = enqueue({stream}, {currentCall, std::move(run)});
    addToCounter("launches");
    addToCounter("launches:" + kernel->name);
  });
}
