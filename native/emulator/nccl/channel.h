#pragma once

#include <deque>

#include "launch.h"

namespace emulator::nccl {

/// This rank's side of one pipe: its transfers, which meet the peer's in issue order. A chunk moves
/// only while both sides are running, and a send ends only once its last chunk has been taken.
class Channel {
 public:
  Channel(const Segment& segment, Lane lane, int rank, int peer, bool sends);

  void push(const Transfer& transfer) { transfers_.push_back(transfer); }
  void clear() { transfers_.clear(); }
  int peer() const { return peer_; }

  /// Takes the next step that needs no waiting. True if there was one, which the peer must hear of.
  bool advance();

  /// The launch that the peer is waiting for, if that has yet to start.
  Launch* awaitedLaunch() const;

  /// The launches that wait with the peer. Needs an awaitedLaunch().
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
