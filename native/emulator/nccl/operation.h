// One send, receive or collective call, and the checks that need no other rank.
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
  int peerOrRoot = 0;

  bool isCollective() const { return kind != Kind::kSend && kind != Kind::kRecv; }
  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  size_t elementSize() const;
  size_t bytes() const { return count * elementSize(); }
  const char* name() const;
  std::string describe() const;

  /// Names the argument that differs from a peer's call, such as "counts". Null if the calls match.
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

/// Refuses bad arguments, and sets the operation's context and sizes. `communicatorPlace` is the
/// context in which the communicator was created.
void checkOperation(Operation& operation, int rank, int ranks, extension::Place communicatorPlace);

/// Refuses one communicator's operations in a group if they cannot run together.
void checkTogether(const std::vector<Operation>& operations, int rank);

}  // namespace emulator::nccl
