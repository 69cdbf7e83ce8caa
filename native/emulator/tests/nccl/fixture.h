// Ranks for the tests of the NCCL stand-in: all on the test's thread, or each on its own.
#pragma once

#include <functional>
#include <thread>

#include "nccl/abi.h"
#include "tests/library_gpu.h"

namespace test {

using Ints = std::vector<int>;

struct Rank : LibraryGpu {
  explicit Rank(int index) : Rank(index, index) {}
  Rank(int index, int device) : LibraryGpu(device), index(index) {}

  ncclResult_t send(const int* data, size_t count, int peer) const {
    return ncclSend(data, count, ncclInt32, peer, comm, stream);
  }
  ncclResult_t receive(int* data, size_t count, int peer) const {
    return ncclRecv(data, count, ncclInt32, peer, comm, stream);
  }
  ncclResult_t sum(int* data, size_t count, ncclComm_t on = nullptr) const {
    return ncclAllReduce(data, data, count, ncclInt32, ncclSum, on ? on : comm, stream);
  }

  int index;
  ncclComm_t comm = nullptr;
  /// Eight copies of `index + 1`.
  int* buffer = upload(Ints(8, index + 1));
};

inline ncclUniqueId newId() {
  ncclUniqueId id;
  CHECK_OK(ncclGetUniqueId(&id));
  return id;
}

inline ncclResult_t stateOf(ncclComm_t comm) {
  ncclResult_t state;
  CHECK_OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

inline void sleepOneMillisecond() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

/// Polls ncclCommGetAsyncError until the state is no longer `passing`, and returns the new state.
inline ncclResult_t pollUntilDone(ncclComm_t comm, ncclResult_t passing = ncclInProgress) {
  for (;; sleepOneMillisecond()) {
    if (ncclResult_t state = stateOf(comm); state != passing) return state;
  }
}

/// Checks that a rank's stream stays busy through 30 queries.
inline void checkStuck(const Rank& rank) {
  rank.use();
  for (int i = 0; i < 30; ++i, sleepOneMillisecond())
    CHECK_EQ(cuStreamQuery(rank.stream), CUDA_ERROR_NOT_READY);
}

/// Ranks on devices 0 and up, initialised in one group.
inline std::vector<Rank> connect(int count, bool blocking = true) {
  std::vector<Rank> ranks;
  ranks.reserve(count);
  ncclUniqueId id = newId();
  ncclConfig_t config;
  config.blocking = blocking;
  CHECK_OK(ncclGroupStart());
  for (int index = 0; index < count; ++index)
    CHECK_OK(ncclCommInitRankConfig(&ranks.emplace_back(index).comm, count, id, index, &config));
  CHECK_EQ(ncclGroupEnd(), blocking ? ncclSuccess : ncclInProgress);
  for (Rank& rank : ranks) CHECK_OK(pollUntilDone(rank.comm));
  return ranks;
}

inline void onThreads(int count, const std::function<void(Rank&)>& body) {
  ncclUniqueId id = newId();
  std::vector<std::thread> threads;
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      Rank rank(index);
      CHECK_OK(ncclCommInitRank(&rank.comm, count, id, index));
      body(rank);
      CHECK_OK(ncclCommDestroy(rank.comm));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

/// Exchanges `count` distinct integers with each of `ranks` ranks, and checks what arrives.
inline void checkAllToAll(const Rank& rank, int ranks, int count) {
  Ints sent, expected;
  for (int peer = 0; peer < ranks; ++peer) {
    for (int i = 0; i < count; ++i) {
      sent.push_back(i * 64 + rank.index * 8 + peer);
      expected.push_back(i * 64 + peer * 8 + rank.index);
    }
  }
  int* in = rank.upload(sent);
  int* out = rank.upload(Ints(sent.size()));
  CHECK_OK(ncclGroupStart());
  for (int peer = 0; peer < ranks; ++peer) {
    CHECK_OK(rank.send(in + peer * count, count, peer));
    CHECK_OK(rank.receive(out + peer * count, count, peer));
  }
  CHECK_OK(ncclGroupEnd());
  CHECK(rank.download(out, sent.size()) == expected);
}

}  // namespace test
