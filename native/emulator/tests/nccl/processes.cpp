#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "fixture.h"

using namespace test;

namespace {

int ownIndex() { return arguments().empty() ? 0 : std::stoi(arguments()[0]); }

/// One rank of a communicator of processes. The test case's own process is rank 0. It starts the
/// other processes, which run the same case.
struct ProcessRank : Rank {
  explicit ProcessRank(int ranks, int device = ownIndex(), ncclResult_t expected = ncclSuccess)
      : Rank(ownIndex(), device) {
    ncclUniqueId id = index == 0 ? newId() : decode(arguments()[1]);
    for (int peer = 1; index == 0 && peer < ranks; ++peer) start(peer, encode(id));
    CHECK_EQ(ncclCommInitRank(&comm, ranks, id, index), expected);
  }

  /// Waits for the other ranks, each of which must end with this wait status.
  void awaitPeers(int expected = 0) const {
    for (pid_t peer : peers) {
      int status = -1;
      waitpid(peer, &status, 0);
      CHECK_EQ(status, expected);
    }
  }

  static std::string encode(const ncclUniqueId& id) {
    std::string text;
    for (unsigned char byte : id.internal) text += std::to_string(byte) + " ";
    return text;
  }

  static ncclUniqueId decode(const std::string& text) {
    ncclUniqueId id;
    std::istringstream numbers(text);
    for (char& byte : id.internal) {
      int number;
      numbers >> number;
      byte = static_cast<char>(number);
    }
    return id;
  }

  void start(int peer, const std::string& id) {
    std::string number = std::to_string(peer);
    pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      execl("/proc/self/exe", "run", name().c_str(), number.c_str(), id.c_str(), nullptr);
      _exit(127);
    }
    CHECK(child > 0);
    peers.push_back(child);
  }

  std::vector<pid_t> peers;
};

void checkKilledPeer(ncclResult_t expected) {
  ProcessRank rank(2);
  if (rank.index == 1) raise(SIGKILL);
  CHECK_OK(rank.sum(rank.buffer, 1));
  rank.awaitPeers(SIGKILL);
  checkStuck(rank);
  CHECK_EQ(stateOf(rank.comm), expected);
  CHECK_OK(ncclCommAbort(rank.comm));
  rank.synchronize();
}

}  // namespace

TEST(exchangesSplitsAndReduces) {
  ProcessRank rank(4);
  checkAllToAll(rank, 4, 70000);
  ncclComm_t half;
  CHECK_OK(ncclCommSplit(rank.comm, rank.index / 2, 0, &half, nullptr));
  CHECK_OK(rank.sum(rank.buffer, 2, half));
  CHECK_OK(rank.sum(rank.buffer, 1));
  CHECK_EQ(rank.download(rank.buffer, 2), Ints{20, rank.index < 2 ? 3 : 7});
  CHECK_OK(ncclCommDestroy(half));
  CHECK_OK(ncclCommDestroy(rank.comm));
  rank.awaitPeers();
}

TEST(processesWithTheirOwnHostIdsShareAGpu) {
  setenv("CUDA_EMULATOR_DEVICES", "1", 1);
  setenv("NCCL_HOSTID", std::to_string(ownIndex()).c_str(), 1);
  ProcessRank rank(4, 0);
  checkAllToAll(rank, 4, 100);
  CHECK_OK(ncclCommDestroy(rank.comm));
  rank.awaitPeers();
}

TEST(processesWithOneHostIdCannotShareAGpu) {
  setenv("NCCL_HOSTID", ownIndex() == 1 ? "other" : "same", 1);
  ProcessRank rank(3, 0, ncclInvalidUsage);
  CHECK_REPORT("duplicate GPU: ranks 0 and 2");
  rank.awaitPeers();
}

TEST(destroyWaitsForTheOtherProcessesOfItsHostAndFinalizeDoesNot) {
  ProcessRank rank(2);
  if (rank.index == 1) {
    for (;;) pause();
  }
  CHECK_OK(ncclCommFinalize(rank.comm));
  std::atomic<bool> destroyed{false};
  std::thread destroyer([&] {
    CHECK_OK(ncclCommDestroy(rank.comm));
    destroyed = true;
  });
  for (int i = 0; i < 50; ++i, sleepOneMillisecond()) CHECK(!destroyed);
  kill(rank.peers[0], SIGKILL);
  destroyer.join();
  rank.awaitPeers(SIGKILL);
}

TEST(destroyDoesNotWaitForAnotherHost) {
  setenv("NCCL_HOSTID", std::to_string(ownIndex()).c_str(), 1);
  ProcessRank rank(2);
  if (rank.index == 1) {
    for (;;) pause();
  }
  CHECK_OK(ncclCommDestroy(rank.comm));
  kill(rank.peers[0], SIGKILL);
  rank.awaitPeers(SIGKILL);
}

TEST(demandsTheWorkOfAPeerWhoseHostSleeps) {
  ProcessRank rank(2);
  if (rank.index == 1) {
    CHECK_OK(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(rank.buffer), 42, 1, rank.stream));
    CHECK_OK(rank.send(rank.buffer, 1, 0));
    for (;;) pause();
  }
  CHECK_OK(rank.receive(rank.buffer, 1, 1));
  CHECK_EQ(rank.download(rank.buffer, 1)[0], 42);
  kill(rank.peers[0], SIGKILL);
  rank.awaitPeers(SIGKILL);
}

TEST(everyProcessReportsADeadlock) {
  ProcessRank rank(3);
  CHECK_OK(rank.send(rank.buffer, 1, (rank.index + 1) % 3));
  CHECK_OK(rank.receive(rank.buffer + 1, 1, (rank.index + 2) % 3));
  rank.synchronize();
  CHECK_REFUSED(stateOf(rank.comm), ncclInvalidUsage, "deadlock");
  rank.awaitPeers();
}

TEST(aKilledPeerGivesNoErrorByDefault) { checkKilledPeer(ncclSuccess); }

TEST(aKilledPeerGivesARemoteErrorOnRequest) {
  setenv("NCCL_EMULATOR_REMOTE_ERRORS", "1", 1);
  checkKilledPeer(ncclRemoteError);
}
