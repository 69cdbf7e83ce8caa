// What the communicators of one process share.
#pragma once

#include <set>

#include "communicator.h"

namespace emulator::nccl {

struct Process {
  /// The process-wide lock, which guards all of the library's state. Take it before the driver's
  /// locks, never after.
  std::mutex mutex;
  library::HandleTable<ncclComm_t, Communicator> communicators{
      "NCCL communicator", 0x6cc1000000000000, ncclInvalidArgument};
  /// The segments that ncclGetUniqueId created. They stay open until every rank has joined.
  std::vector<std::unique_ptr<Segment>> pendingSegments;
  /// The nonces of the segments whose fault this process has reported. All local ranks see the same
  /// fault, and only the first reports it.
  std::set<uint64_t> reportedFaults;
  std::string lastError;

  void report(const std::string& fault);
  void dropJoinedSegments();
};

/// Never destroyed, because the threads of leaked communicators outlive static destructors.
Process& process();

}  // namespace emulator::nccl
