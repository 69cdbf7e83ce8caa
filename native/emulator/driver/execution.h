// One run of a task, and its view of memory.
#pragma once

#include "address_space.h"
#include "ptx.h"

namespace emulator {

/// Its methods take the lock themselves.
class TaskExecution final : public extension::Execution, public ptx::GlobalMemory {
 public:
  explicit TaskExecution(const Task& task) : task_(task) {}

  /// For the driver's own work, which is given no other kind of execution.
  static TaskExecution& of(extension::Execution& execution) {
    return static_cast<TaskExecution&>(execution);
  }

  std::byte* resolve(const void* address, size_t bytes, size_t alignment,
                     const std::string& what) override;
  void fail(CUresult error, const std::string& fault) override;
  bool cancelled() const override { return task_.context->cancelled; }
  void noteProgress() override;
  Range find(uint64_t address) override;

  /// The memory of an allocation that a copy chose when it was queued. Null after a fault.
  std::byte* resolveForCopy(Allocation& allocation, const char* what);

 private:
  std::byte* hold(Allocation& allocation);

  const Task& task_;
  std::set<std::shared_ptr<std::byte>> held_;
};

/// Runs or skips the task's work, and drops it. The lock is released meanwhile.
void execute(const Ticket& task);

}  // namespace emulator
