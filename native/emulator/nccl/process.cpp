#include "process.h"

#include <algorithm>

namespace emulator::nccl {

void Process::report(const std::string& fault) {
  if (fault.empty()) return;
  lastError = fault;
  extension::report(fault);
}

void Process::dropJoinedSegments() {
  auto used = [](const std::unique_ptr<Segment>& segment) { return segment->everyoneJoined(); };
  pendingSegments.erase(std::remove_if(pendingSegments.begin(), pendingSegments.end(), used),
                        pendingSegments.end());
}

Process& process() {
  static Process& instance = *new Process;
  return instance;
}

}  // namespace emulator::nccl
