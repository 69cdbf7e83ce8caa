// Runs one task, and gives it checked access to memory.
#pragma once

#include "driver/memory/address_space.h"
#include "ptx/ptx.h"

namespace emulator {

/// The methods take the driver's lock, so call them without it.
class TaskExecution final : public extension::Execution, public ptx::GlobalMemory {
 public:
  explicit TaskExecution(const Task& task) : task_(task) {}

  /// A downcast for the driver's own work. It is safe because the driver has no other kind of
  /// Execution.
  static TaskExecution& of(extension::Execution& execution) {
    return static_cast<TaskExecution&>(execution);
  }

  std::byte* resolve(const void* address, size_t bytes, size_t alignment,
                     const std::string& what) override;
  void fail(CUresult error, const std::string& fault) override;
  bool cancelled() const override { return task_.context->cancelled; }
  void noteProgress() override;
  Range find(uint64_t address) override;

  /// Returns the host memory of an allocation that a copy looked up when it was queued. If the copy
  /// may not access it now, reports a fault and returns null.
  std::byte* resolveForCopy(Allocation& allocation, const char* what);

 private:
  std::byte* hold(Allocation& allocation);

  const Task& task_;
  std::set<std::shared_ptr<std::byte>> held_;
};

/// Runs the task's work, or skips it if its context has failed, and then drops the work's
/// functions. Releases the lock meanwhile.
void execute(const TaskPtr& task);

}  // namespace emulator
