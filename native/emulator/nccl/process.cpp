#include "process.h"

#include <algorithm>

namespace emulator::nccl {

void Process::report(const std::string& fault) {
  if (fault.empty()) return;
  lastError = fault;
  extension::report(fault);
}

void Process::dropUsedInvitations() {
  auto used = [](const std::unique_ptr<Segment>& segment) { return segment->everyoneJoined(); };
  invitations.erase(std::remove_if(invitations.begin(), invitations.end(), used),
                    invitations.end());
}

Process& process() {
  static Process& instance = *new Process;
  return instance;
}

}  // namespace emulator::nccl
