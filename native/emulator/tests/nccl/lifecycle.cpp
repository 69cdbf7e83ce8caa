#include <filesystem>

#include "fixture.h"

using namespace test;

namespace {

/// Starts two ranks on device 0, and changes NCCL_HOSTID between them.
ncclResult_t initTwoOnOneGpu() {
  ncclUniqueId id = newId();
  ncclConfig_t config;
  config.blocking = 0;
  std::vector<Rank> ranks{Rank(0, 0), Rank(1, 0)};
  for (Rank& rank : ranks) {
    setenv("NCCL_HOSTID", std::to_string(rank.index).c_str(), 1);
    CHECK_EQ(ncclCommInitRankConfig(&rank.comm, 2, id, rank.index, &config), ncclInProgress);
  }
  return pollUntilDone(ranks[0].comm);
}

}  // namespace

TEST(splitsByColorAndOrdersByKey) {
  onThreads(5, [](Rank& rank) {
    for (int round = 0; round < 3; ++round) {
      ncclComm_t child;
      CHECK_OK(ncclCommSplit(rank.comm, rank.index == 4 ? NCCL_SPLIT_NOCOLOR : rank.index % 2,
                             -rank.index, &child, nullptr));
      CHECK_EQ(child == nullptr, rank.index == 4);
      if (child == nullptr) continue;
      int count, index, device;
      CHECK_OK(ncclCommCount(child, &count));
      CHECK_OK(ncclCommUserRank(child, &index));
      CHECK_OK(ncclCommCuDevice(child, &device));
      CHECK_EQ(Ints({count, index, device}), Ints{2, 1 - rank.index / 2, rank.index});
      CHECK_OK(rank.sum(rank.buffer + round, 1, child));
      CHECK_OK(ncclCommFinalize(child));
      CHECK_OK(ncclCommDestroy(child));
      CHECK_EQ(rank.download(rank.buffer + round, 1)[0], rank.index % 2 ? 6 : 4);
    }
  });
}

TEST(aNonBlockingInitIsInProgressUntilThePeerComes) {
  ncclUniqueId id = newId();
  ncclConfig_t config;
  config.blocking = 0;
  Rank first(0);
  CHECK_EQ(ncclCommInitRankConfig(&first.comm, 2, id, 0, &config), ncclInProgress);
  for (int i = 0; i < 10; ++i) CHECK_EQ(stateOf(first.comm), ncclInProgress);
  CHECK_REFUSED(first.sum(first.buffer, 1), ncclInvalidArgument, "in progress");
  Rank second(1);
  CHECK_EQ(ncclCommInitRankConfig(&second.comm, 2, id, 1, &config), ncclInProgress);
  CHECK_OK(pollUntilDone(first.comm));
  CHECK_OK(pollUntilDone(second.comm));
}

TEST(aNonBlockingCallReachesTheStreamOnlyOncePolled) {
  auto ranks = connect(2, false);
  for (Rank& rank : ranks) {
    CHECK_EQ(rank.sum(rank.buffer, 1), ncclInProgress);
    CHECK_EQ(stateOf(rank.comm), ncclInProgress);
    CHECK_EQ(rank.download(rank.buffer, 1)[0], rank.index + 1);
    CHECK_REFUSED(rank.sum(rank.buffer, 1), ncclInvalidArgument, "in progress");
    CHECK_OK(pollUntilDone(rank.comm));
  }
  for (Rank& rank : ranks) CHECK_EQ(rank.download(rank.buffer, 1)[0], 3);
}

TEST(aNonBlockingSplitClaimsSuccessAndWritesItsHandleLater) {
  auto ranks = connect(2, false);
  ncclComm_t children[2];
  for (Rank& rank : ranks) CHECK_OK(ncclCommSplit(rank.comm, 0, 0, &children[rank.index], nullptr));
  for (Rank& rank : ranks) {
    CHECK_EQ(stateOf(rank.comm), ncclInProgress);
    CHECK(children[rank.index] == nullptr);
    CHECK_OK(pollUntilDone(rank.comm));
    CHECK(children[rank.index] != nullptr);
    CHECK_EQ(rank.sum(rank.buffer, 1, children[rank.index]), ncclInProgress);
    CHECK_OK(pollUntilDone(children[rank.index]));
  }
  CHECK_EQ(ranks[0].download(ranks[0].buffer, 1)[0], 3);
}

TEST(threadsFinalizeAndDestroyWithoutWaitingForEachOther) {
  auto ranks = connect(2, false);
  for (Rank& rank : ranks) {
    CHECK_EQ(ncclCommFinalize(rank.comm), ncclInProgress);
    CHECK_REFUSED(ncclCommDestroy(rank.comm), ncclInvalidArgument, "in progress");
    CHECK_OK(pollUntilDone(rank.comm));
    CHECK_REFUSED(rank.sum(rank.buffer, 1), ncclInvalidArgument, "use after finalize");
    CHECK_OK(ncclCommDestroy(rank.comm));
    CHECK_REFUSED(rank.sum(rank.buffer, 1), ncclInvalidArgument, "use after destroy");
  }
}

TEST(abortReleasesAThreadThatWaitsOnTheStream) {
  auto ranks = connect(2);
  CHECK_OK(ranks[0].sum(ranks[0].buffer, 1));
  CHECK_OK(ranks[0].sum(ranks[0].buffer, 2));
  std::thread waiter([&] { ranks[0].synchronize(); });
  CHECK_OK(ncclCommAbort(ranks[1].comm));
  checkStuck(ranks[0]);
  CHECK_OK(stateOf(ranks[0].comm));
  CHECK_OK(ncclCommAbort(ranks[0].comm));
  waiter.join();
  CHECK_EQ(cuEmulatorCounter("liveHandles"), 0);
}

TEST(aBlockingInitWithoutItsPeerEndsInAReport) {
  setenv("CUDA_EMULATOR_TIMEOUT", "1", 1);
  Rank rank(0);
  CHECK_REFUSED(ncclCommInitRank(&rank.comm, 2, newId(), 0), ncclSystemError, "deadlock");
  CHECK(rank.comm == nullptr);
}

TEST(refusesABadInit) {
  Rank rank(0);
  ncclUniqueId id = newId();
  CHECK_REFUSED(ncclCommInitRank(&rank.comm, 2, id, 2), ncclInvalidArgument, "2 is not a rank");
  CHECK_REFUSED(ncclCommInitRank(&rank.comm, 1, {}, 0), ncclInvalidArgument, "ncclGetUniqueId");
  CHECK_OK(ncclCommInitRank(&rank.comm, 1, id, 0));
  CHECK_REFUSED(ncclCommInitRank(&rank.comm, 1, id, 0), ncclSystemError, "stale");
  CHECK_OK(cuCtxSetCurrent(nullptr));
  CHECK_REFUSED(ncclCommInitRank(&rank.comm, 1, newId(), 0), ncclUnhandledCudaError, "no context");
  CHECK_CONTAINS(ncclGetLastError(nullptr), "no context");
}

TEST(refusesRanksThatDisagreeAtInit) {
  auto initWith = [](int device, int ranks, int index) {
    ncclUniqueId id = newId();
    CHECK_OK(ncclGroupStart());
    Rank first(0);
    CHECK_OK(ncclCommInitRank(&first.comm, 2, id, 0));
    Rank second(device);
    CHECK_OK(ncclCommInitRank(&second.comm, ranks, id, index));
    return ncclGroupEnd();
  };
  CHECK_REFUSED(initWith(0, 2, 1), ncclInvalidUsage, "duplicate GPU");
  CHECK_REFUSED(initWith(1, 3, 1), ncclInvalidUsage, "mismatched rank counts");
  CHECK_REFUSED(initWith(1, 2, 0), ncclInvalidUsage, "both claim to be rank 0");
  CHECK_EQ(cuEmulatorCounter("liveHandles"), 0);
}

TEST(threadsCannotShareAGpuBefore230) {
  setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1);
  CHECK_REFUSED(initTwoOnOneGpu(), ncclInvalidUsage, "duplicate GPU");
}

TEST(threadsCannotShareAGpuByDefault) {
  setenv("NCCL_EMULATOR_VERSION", "2.30.7", 1);
  CHECK_REFUSED(initTwoOnOneGpu(), ncclInvalidUsage, "duplicate GPU");
}

TEST(threadsShareAGpuOnRequestFrom230) {
  setenv("NCCL_EMULATOR_VERSION", "2.30.7", 1);
  setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1);
  CHECK_OK(initTwoOnOneGpu());
}

TEST(validatesTheConfigAndAcceptsAnOlderOne) {
  Rank rank(0);
  auto initWith = [&](auto change) {
    ncclConfig_t config;
    change(config);
    return ncclCommInitRankConfig(&rank.comm, 1, newId(), 0, &config);
  };
  CHECK_REFUSED(initWith([](auto& config) { config.magic = 0; }), ncclInvalidArgument, "magic");
  CHECK_REFUSED(initWith([](auto& config) { config.size = 24; }), ncclInvalidArgument, "size");
  CHECK_REFUSED(initWith([](auto& config) { config.blocking = 2; }), ncclInvalidArgument,
                "blocking");
  CHECK_REFUSED(initWith([](auto& config) { config.minCTAs = 0; }), ncclInvalidArgument, "minCTAs");
  CHECK_OK(initWith([](auto& config) {
    config.size = 48;
    config.version = 21800;
    config.nvlsCTAs = -1;
  }));
}

TEST(reportsACommunicatorThatOutlivesItsContext) {
  auto ranks = connect(1);
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_REPORT("leak", "NCCL communicator");
  CHECK_REFUSED(ncclCommDestroy(ranks[0].comm), ncclUnhandledCudaError, "outlived");
}

TEST(leavesNoDescriptorOpen) {
  auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  for (int round = 0; round < 20; ++round) {
    for (Rank& rank : connect(4)) CHECK_OK(ncclCommDestroy(rank.comm));
  }
  CHECK_EQ(descriptors(), before);
}
