#include "channel.h"

#include <algorithm>

namespace emulator::nccl {

Channel::Channel(const Segment& segment, Traffic traffic, int rank, int peer, bool sends)
    : segment_(segment),
      rank_(rank),
      peer_(peer),
      pipe_(segment.shared().pipes[traffic][sends ? rank : peer][sends ? peer : rank]),
      mine_(sends ? pipe_.sender : pipe_.receiver),
      theirs_(sends ? pipe_.receiver : pipe_.sender),
      chunk_(segment.shared().chunks[traffic][sends ? rank : peer][sends ? peer : rank]) {}

bool Channel::advance() {
  if (transfers_.empty()) return false;
  const Transfer& transfer = transfers_.front();
  if (transfer.launch->state != Launch::kRunning || !transfer.ready()) return false;
  if (mine_.started == finished_) {
    mine_.call = transfer.step->operation.call;
    mine_.waiters[0] = transfer.launch->id;
    mine_.waiterCount = 1;
    ++mine_.started;
    return true;
  }
  if (transfer.sends() ? sendChunk(transfer) : takeChunk(transfer)) return true;
  return publishWaiters(*transfer.launch);
}

Launch* Channel::awaitedLaunch() const {
  if (transfers_.empty() || !peerStarted()) return nullptr;
  Launch* launch = transfers_.front().launch;
  return launch->state == Launch::kQueued ? launch : nullptr;
}

std::vector<uint64_t> Channel::peerWaiters() const {
  return {theirs_.waiters, theirs_.waiters + theirs_.waiterCount};
}

bool Channel::publishWaiters(const Launch& launch) {
  uint32_t count = mine_.waiterCount;
  if (count == kMaxWaiters || count > launch.waiters.size()) return false;
  mine_.waiters[count] = launch.waiters[count - 1];
  mine_.waiterCount = count + 1;
  return true;
}

bool Channel::matchesPeer(const Signature& call) const {
  const char* difference = call.differenceFrom(theirs_.call);
  if (difference == nullptr) return true;
  segment_.raiseFault(
      ncclInvalidUsage,
      text("mismatched ", difference, ", or calls in another order: ", call.describe(), " on rank ",
           rank_, " meets ", theirs_.call.describe(), " on rank ", peer_));
  return false;
}

bool Channel::sendChunk(const Transfer& transfer) {
  if (pipe_.chunksSent != pipe_.chunksTaken) return false;
  if (lastChunkSent_) {
    finish();
    return true;
  }
  if (!peerStarted() || !matchesPeer(transfer.step->operation.call)) return false;
  size_t bytes = std::min(kChunkBytes, transfer.bytes - moved_);
  std::copy_n(transfer.data() + moved_, bytes, chunk_);
  moved_ += bytes;
  lastChunkSent_ = moved_ == transfer.bytes;
  ++pipe_.chunksSent;
  return true;
}

bool Channel::takeChunk(const Transfer& transfer) {
  if (pipe_.chunksSent == pipe_.chunksTaken) return false;
  size_t bytes = std::min(kChunkBytes, transfer.bytes - moved_);
  std::copy_n(chunk_, bytes, transfer.data() + moved_);
  moved_ += bytes;
  ++pipe_.chunksTaken;
  if (moved_ == transfer.bytes) finish();
  return true;
}

void Channel::finish() {
  transfers_.front().launch->complete(transfers_.front());
  transfers_.pop_front();
  ++finished_;
  moved_ = 0;
  lastChunkSent_ = false;
}

}  // namespace emulator::nccl
