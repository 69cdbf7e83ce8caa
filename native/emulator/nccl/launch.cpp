#include "launch.h"

#include <unistd.h>

#include "reduce.h"

namespace emulator::nccl {
namespace {

uint64_t nextId() {
  static std::atomic<uint32_t> count;
  return static_cast<uint64_t>(getpid()) << 32 | ++count;
}

struct Slice {
  size_t offset;
  size_t bytes;
};

/// The part of a reduction's input that `rank` combines.
Slice sliceOf(const Signature& call, int rank, int ranks) {
  if (call.kind == Kind::kReduceScatter) return {rank * call.bytes(), call.bytes()};
  size_t first = call.count * rank / ranks;
  size_t end = call.count * (rank + 1) / ranks;
  return {first * call.elementSize(), (end - first) * call.elementSize()};
}

void planStep(Launch& launch, Step& step, std::vector<Transfer>& transfers) {
  const Signature& call = step.operation.call;
  auto add = [&](Transfer::Role role, int peer, Slice slice) {
    transfers.push_back({&launch, &step, role, peer, slice.offset, slice.bytes});
  };
  const Slice whole{0, call.bytes()};
  if (!call.isCollective()) {
    return add(call.kind == Kind::kSend ? Transfer::kSendInput : Transfer::kReceiveResult,
               call.peerOrRoot, whole);
  }
  const Slice mine = sliceOf(call, launch.rank, launch.ranks);
  if (call.reduces()) {
    step.partsMissing = launch.ranks;
    step.sliceOffset = call.kind == Kind::kAllReduce ? mine.offset : 0;
    step.sliceCount = mine.bytes / call.elementSize();
  }
  for (int peer = 0; peer < launch.ranks; ++peer) {
    if (call.kind == Kind::kAllGather) {
      add(Transfer::kSendInput, peer, whole);
      add(Transfer::kReceiveResult, peer, {peer * whole.bytes, whole.bytes});
    } else if (call.kind == Kind::kBroadcast) {
      add(Transfer::kSendInput, peer, launch.rank == call.peerOrRoot ? whole : Slice{});
      add(Transfer::kReceiveResult, peer, peer == call.peerOrRoot ? whole : Slice{});
    } else {
      const Slice theirs = sliceOf(call, peer, launch.ranks);
      add(Transfer::kSendInput, peer, theirs);
      add(Transfer::kReceivePart, peer, {peer * mine.bytes, mine.bytes});
      if (call.kind == Kind::kAllReduce && peer != launch.rank) {
        add(Transfer::kSendSlice, peer, mine);
        add(Transfer::kReceiveResult, peer, theirs);
      }
    }
  }
}

}  // namespace

std::byte* Transfer::data() const {
  if (role == kReceivePart) return step->parts.data() + offset;
  return (role == kSendInput ? step->send : step->receive) + offset;
}

Launch::Launch(const std::vector<Operation>& operations, int rank, int ranks)
    : id(nextId()), rank(rank), ranks(ranks) {
  for (const Operation& operation : operations) steps.push_back({operation});
  name = text(operations.size() > 1 ? "the group that starts with " : "",
              operations.front().call.describe(), " on rank ", rank, " of ", ranks);
}

std::vector<Transfer> Launch::plan() {
  std::vector<Transfer> transfers;
  for (Step& step : steps) planStep(*this, step, transfers);
  transfersLeft = transfers.size();
  return transfers;
}

bool Launch::resolve(extension::Execution& run) {
  for (Step& step : steps) {
    const Operation& operation = step.operation;
    size_t elementSize = operation.call.elementSize();
    step.send = run.resolve(operation.send, operation.sendBytes, elementSize, "sendbuff");
    if (step.send == nullptr) return false;
    step.receive = run.resolve(operation.receive, operation.receiveBytes, elementSize, "recvbuff");
    if (step.receive == nullptr) return false;
    step.parts.resize(ranks * step.sliceCount * elementSize);
  }
  return true;
}

void Launch::complete(const Transfer& transfer) {
  Step& step = *transfer.step;
  if (transfer.role == Transfer::kReceivePart && --step.partsMissing == 0) {
    reduce(step.operation.call, step.parts.data(), ranks, step.sliceCount,
           step.receive + step.sliceOffset);
  }
  --transfersLeft;
}

}  // namespace emulator::nccl
