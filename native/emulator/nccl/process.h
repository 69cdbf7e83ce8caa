// What the communicators of one process share.
#pragma once

#include <set>

#include "communicator.h"

namespace emulator::nccl {

struct Process {
  /// Guards everything in the library. It is taken before the driver's locks, never after.
  std::mutex mutex;
  library::HandleTable<ncclComm_t, Communicator> communicators{
      "NCCL communicator", 0x6cc1000000000000, ncclInvalidArgument};
  /// The segments of ncclGetUniqueId, kept reachable until every rank has joined.
  std::vector<std::unique_ptr<Segment>> invitations;
  /// The segments whose fault has been reported here, since all local ranks see the same one.
  std::set<uint64_t> reportedFaults;
  std::string lastError;

  void report(const std::string& fault);
  void dropUsedInvitations();
};

/// Never destroyed, because the threads of leaked communicators outlive static destructors.
Process& process();

}  // namespace emulator::nccl
