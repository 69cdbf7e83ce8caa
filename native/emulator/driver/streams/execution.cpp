#include "execution.h"

#include <utility>

namespace emulator {

std::byte* TaskExecution::hold(Allocation& allocation) {
  return held_.insert(allocation.contents()).first->get();
}

ptx::GlobalMemory::Range TaskExecution::find(uint64_t address) {
  Lock lock(global<DriverLock>());
  Range range;
  AllocationPtr allocation = allocationAt(address);
  range.problem =
      allocation ? problemAtRun(task_, Engine::Kernel, *allocation) : describeUnallocated(address);
  if (range.problem.empty()) {
    range.base = allocation->base;
    range.size = allocation->size;
    range.host = reinterpret_cast<uint8_t*>(hold(*allocation));
    range.writable = allocation->writable;
  }
  return range;
}

std::byte* TaskExecution::resolve(const void* pointer, size_t bytes, size_t alignment,
                                  const std::string& what) {
  static std::byte nothing;
  if (bytes == 0) return &nothing;
  auto address = reinterpret_cast<uint64_t>(pointer);
  if (alignment > 1 && address % alignment != 0) {
    fail(CUDA_ERROR_MISALIGNED_ADDRESS,
         text(what, ": misaligned: ", hex(address), " is not a multiple of ", alignment));
    return nullptr;
  }
  std::string problem;
  try {
    Lock lock(global<DriverLock>());
    AllocationPtr allocation = allocationAt(address);
    problem = allocation ? problemAtRun(task_, Engine::Kernel, *allocation)
                         : describeUnallocated(address);
    if (problem.empty()) problem = boundsProblem(*allocation, address, bytes);
    if (problem.empty()) return hold(*allocation) + (address - allocation->base);
  } catch (const std::bad_alloc&) {
    problem = "the host has no memory for it";
  }
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, text(what, ": ", problem));
  return nullptr;
}

std::byte* TaskExecution::resolveForCopy(Allocation& allocation, const char* what) {
  std::string problem;
  {
    Lock lock(global<DriverLock>());
    problem = problemAtRun(task_, Engine::Copy, allocation);
    if (problem.empty()) return hold(allocation);
  }
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, text(what, ": ", problem));
  return nullptr;
}

void TaskExecution::fail(CUresult error, const std::string& fault) {
  report(text(task_.name, ": ", fault));
  Lock lock(global<DriverLock>());
  task_.context->fail(error);
}

void TaskExecution::noteProgress() {
  Lock lock(global<DriverLock>());
  emulator::noteProgress();
}

void execute(const TaskPtr& task) {
  if (!task->work.run && !task->work.skipped) return;
  Unlocked unlocked;
  // The destructors of what these functions captured may call the driver, so the functions are
  // moved here to be destroyed without the lock.
  auto run = std::exchange(task->work.run, nullptr);
  auto skipped = std::exchange(task->work.skipped, nullptr);
  TaskExecution execution(*task);
  try {
    if (!execution.cancelled()) {
      if (run) run(execution);
    } else if (skipped) {
      skipped();
    }
  } catch (const std::exception& error) {
    execution.fail(CUDA_ERROR_LAUNCH_FAILED, text("the emulator failed: ", error.what()));
  }
}

}  // namespace emulator
