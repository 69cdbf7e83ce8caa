// A launch is one communicator's operations in a group, which real NCCL runs as one kernel. Here it
// is split into point-to-point transfers.
#pragma once

#include <condition_variable>
#include <vector>

#include "segment.h"

namespace emulator::nccl {

/// An operation in a launch.
struct Step {
  Operation operation;

  // The host memory behind the buffers, set when the launch starts.
  std::byte* send = nullptr;
  std::byte* receive = nullptr;

  // In a reduction, each rank reduces one slice of the buffer. It collects every rank's input for
  // that slice in `parts`, and then combines them.
  std::vector<std::byte> parts{};
  int partsMissing = 0;
  size_t sliceOffset = 0;
  size_t sliceCount = 0;
};

struct Launch;

/// One message to or from one peer. In a collective every pair of ranks exchanges a message, even
/// if it is empty. That way all ranks compare their arguments, and no rank finishes before all have
/// started.
struct Transfer {
  enum Role {
    kSendInput,
    /// Sends this rank's slice of an all-reduce, once it has been combined.
    kSendSlice,
    kReceiveResult,
    kReceivePart,
  };

  Launch* launch;
  Step* step;
  Role role;
  int peer;
  size_t offset;
  size_t bytes;

  bool sends() const { return role == kSendInput || role == kSendSlice; }
  bool ready() const { return role != kSendSlice || step->partsMissing == 0; }
  Traffic traffic() const {
    return step->operation.call.isCollective() ? kCollective : kPointToPoint;
  }
  std::byte* data() const;
};

struct Launch {
  enum State { kQueued, kRunning, kFinished };

  Launch(const std::vector<Operation>& operations, int rank, int ranks);

  /// The transfers, in the order in which each peer expects them.
  std::vector<Transfer> plan();

  /// Finds the memory behind the buffers. False if one is bad, which has then been reported.
  bool resolve(extension::Execution& execution);

  /// Counts a transfer as finished, and runs the reduction if its last part has arrived.
  void complete(const Transfer& transfer);

  /// Unique among all processes on this machine.
  const uint64_t id;
  const int rank;
  const int ranks;
  std::string name;
  std::vector<Step> steps;
  size_t transfersLeft = 0;

  State state = kQueued;
  std::condition_variable ended;
  extension::TaskPtr task;
  /// Set while the launch runs.
  extension::Execution* execution = nullptr;
  /// The ids of the launches, in any process, that cannot finish before this one does.
  std::vector<uint64_t> waiters;
};

}  // namespace emulator::nccl
