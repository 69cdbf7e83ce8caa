#pragma once

#include <deque>

#include "launch.h"

namespace emulator::nccl {

/// This rank's end of one Pipe. Its transfers are matched with the peer's in the order of issue. A
/// chunk moves only while the launches of both ranks are running, and a send finishes only when the
/// peer has received its last chunk.
class Channel {
 public:
  Channel(const Segment& segment, Traffic traffic, int rank, int peer, bool sends);

  void push(const Transfer& transfer) { transfers_.push_back(transfer); }
  void clear() { transfers_.clear(); }
  int peer() const { return peer_; }

  /// Does the next step that needs no waiting. Returns true if it did one, and the caller must then
  /// wake the peer.
  bool advance();

  /// This rank's launch that the peer is waiting for, if that launch has not started. Otherwise
  /// null.
  Launch* awaitedLaunch() const;

  /// The ids of the launches that cannot finish before the peer's current transfer does. Call it
  /// only if awaitedLaunch() is not null.
  std::vector<uint64_t> peerWaiters() const;

 private:
  bool peerStarted() const { return theirs_.started == finished_ + 1; }
  bool publishWaiters(const Launch& launch);
  bool matchesPeer(const Signature& call) const;
  bool sendChunk(const Transfer& transfer);
  bool takeChunk(const Transfer& transfer);
  void finish();

  const Segment& segment_;
  const int rank_;
  const int peer_;
  Pipe& pipe_;
  PipeEnd& mine_;
  const PipeEnd& theirs_;
  std::byte* const chunk_;

  std::deque<Transfer> transfers_;
  uint64_t finished_ = 0;
  size_t moved_ = 0;
  bool lastChunkSent_ = false;
};

}  // namespace emulator::nccl
