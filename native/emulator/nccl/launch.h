// One communicator's part of a group, which real NCCL runs as one kernel, cut into transfers.
#pragma once

#include <condition_variable>
#include <vector>

#include "segment.h"

namespace emulator::nccl {

/// An operation in a launch.
struct Step {
  Operation operation;

  // Set when the launch starts.
  std::byte* send = nullptr;
  std::byte* receive = nullptr;

  // A reduction gathers every rank's part of this rank's slice, then combines them.
  std::vector<std::byte> parts{};
  int partsMissing = 0;
  size_t sliceOffset = 0;
  size_t sliceCount = 0;
};

struct Launch;

/// One message to or from one peer. Every pair of ranks exchanges one in a collective, if only an
/// empty one, so that all signatures are compared and no rank finishes before all have started.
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
  Lane lane() const { return step->operation.call.isCollective() ? kCollective : kPointToPoint; }
  std::byte* data() const;
};

struct Launch {
  enum State { kQueued, kRunning, kOver };

  Launch(const std::vector<Operation>& operations, int rank, int ranks);

  /// The transfers, in the order in which each peer expects them.
  std::vector<Transfer> plan();

  /// Finds the memory behind the buffers. False if one is bad, which has then been reported.
  bool resolve(extension::Execution& execution);

  /// Accounts for a finished transfer.
  void complete(const Transfer& transfer);

  /// Unique on this host.
  const uint64_t id;
  const int rank;
  const int ranks;
  std::string name;
  std::vector<Step> steps;
  size_t transfersLeft = 0;

  State state = kQueued;
  std::condition_variable ended;
  extension::Ticket ticket;
  /// Set while it runs.
  extension::Execution* execution = nullptr;
  /// The launches, of any process, that cannot finish before this one does.
  std::vector<uint64_t> waiters;
};

}  // namespace emulator::nccl
