// One communication call, and the rules that it must keep on its own rank.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi.h"

namespace emulator::nccl {

enum class Kind { kSend, kRecv, kAllReduce, kAllGather, kReduceScatter, kBroadcast };

/// The arguments that peers must agree on.
struct Signature {
  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  /// The peer of a send or a receive, or the root of a broadcast.
  int other = 0;

  bool isCollective() const { return kind != Kind::kSend && kind != Kind::kRecv; }
  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  size_t elementSize() const;
  size_t bytes() const { return count * elementSize(); }
  const char* name() const;
  std::string describe() const;

  /// What differs from a peer's call ("counts"), or null if they match.
  const char* differenceFrom(const Signature& peer) const;
};

struct Operation {
  Signature call;
  const void* send;
  void* receive;
  CUstream stream;

  // Set by checkOperation.
  CUcontext context = nullptr;
  size_t sendBytes = 0;
  size_t receiveBytes = 0;
};

/// Refuses bad arguments for `rank` of `ranks`, whose communicator was made at `home`.
void checkOperation(Operation& operation, int rank, int ranks, extension::Place home);

/// Refuses operations that cannot run together as one communicator's part of a group.
void checkTogether(const std::vector<Operation>& operations, int rank);

}  // namespace emulator::nccl
