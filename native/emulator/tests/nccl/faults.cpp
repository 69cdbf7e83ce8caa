#include "fixture.h"

using namespace test;

namespace {

/// Issues `calls` on each rank, and checks that synchronizing rank 0 ends the communicator on every
/// rank with ncclInvalidUsage.
void checkLateFault(int count, const char* report, const std::function<void(Rank&)>& calls) {
  auto ranks = connect(count);
  for (Rank& rank : ranks) calls(rank);
  ranks[0].synchronize();
  for (Rank& rank : ranks) {
    CHECK_EQ(stateOf(rank.comm), ncclInvalidUsage);
    CHECK_EQ(rank.sum(rank.buffer, 1), ncclInvalidUsage);
    CHECK_OK(ncclCommAbort(rank.comm));
    rank.synchronize();
  }
  CHECK_REPORT(report);
}

}  // namespace

TEST(reportsMismatchedSendsAndReceives) {
  checkLateFault(2, "mismatched counts", [](Rank& r) {
    CHECK_OK(r.index ? r.receive(r.buffer, 2, 0) : r.send(r.buffer, 1, 1));
  });
  checkLateFault(2, "mismatched types", [](Rank& r) {
    CHECK_OK(r.index ? r.receive(r.buffer, 1, 0)
                     : ncclSend(r.buffer, 1, ncclFloat32, 1, r.comm, r.stream));
  });
}

TEST(reportsMismatchedCollectives) {
  checkLateFault(3, "mismatched counts", [](Rank& r) { CHECK_OK(r.sum(r.buffer, r.index / 2)); });
  checkLateFault(3, "mismatched roots", [](Rank& r) {
    CHECK_OK(ncclBroadcast(r.buffer, r.buffer, 1, ncclInt32, r.index / 2, r.comm, r.stream));
  });
  checkLateFault(2, "mismatched reductions", [](Rank& r) {
    CHECK_OK(ncclAllReduce(r.buffer, r.buffer, 1, ncclInt32, r.index ? ncclSum : ncclMax, r.comm,
                           r.stream));
  });
  checkLateFault(2, "mismatched collectives, or calls in another order", [](Rank& r) {
    if (r.index == 0) CHECK_OK(r.sum(r.buffer, 1));
    CHECK_OK(ncclBroadcast(r.buffer, r.buffer, 1, ncclInt32, 0, r.comm, r.stream));
    if (r.index == 1) CHECK_OK(r.sum(r.buffer, 1));
  });
}

TEST(reportsARingOfUngroupedSendsAsADeadlock) {
  for (int count : {2, 3, 8}) {
    checkLateFault(count, "deadlock: ncclSend", [&](Rank& r) {
      CHECK_OK(r.send(r.buffer, 1, (r.index + 1) % count));
      CHECK_OK(r.receive(r.buffer + 1, 1, (r.index + count - 1) % count));
    });
  }
}

TEST(reportsASendAndACollectiveInOppositeOrdersAsADeadlock) {
  checkLateFault(2, "deadlock", [](Rank& r) {
    if (r.index == 0) CHECK_OK(r.send(r.buffer, 1, 1));
    CHECK_OK(r.sum(r.buffer, 1));
    if (r.index == 1) CHECK_OK(r.receive(r.buffer, 1, 0));
  });
}

TEST(reportsTwoCommunicatorsInOppositeOrdersAsADeadlock) {
  auto first = connect(2), second = connect(2);
  for (Rank& r : first) {
    CHECK_OK(r.sum(r.buffer, 1, (r.index ? first : second)[r.index].comm));
    CHECK_OK(r.sum(r.buffer, 1, (r.index ? second : first)[r.index].comm));
  }
  first[0].synchronize();
  CHECK_EQ(stateOf(first[0].comm), ncclInvalidUsage);
  CHECK_EQ(stateOf(second[0].comm), ncclInvalidUsage);
  CHECK_REPORT("deadlock", "communicators in the same order");
}

TEST(aSendToSelfNeedsItsReceiveInTheSameGroup) {
  Rank rank = connect(1)[0];
  CHECK_REFUSED(rank.send(rank.buffer, 1, 0), ncclInvalidUsage, "send to itself");
  CHECK_EQ(stateOf(rank.comm), ncclInvalidUsage);
}

TEST(refusesBadArgumentsAndStaysUsable) {
  Rank rank = connect(1)[0];
  Rank other(1);
  int* freed = rank.upload(Ints(1));
  rank.free(freed);
  int pageable = 0;
  constexpr auto invalid = ncclInvalidArgument;
  CHECK_REFUSED(rank.send(rank.buffer, 1, 1), invalid, "peer 1");
  CHECK_REFUSED(ncclSend(rank.buffer, 1, ncclNumTypes, 0, rank.comm, rank.stream), invalid,
                "data type");
  CHECK_REFUSED(ncclSend(rank.buffer, 1, ncclInt32, 0, rank.comm, other.stream), invalid,
                "stream is on another device");
  CHECK_REFUSED(rank.sum(other.buffer, 1), invalid, "sendbuff is on another device");
  CHECK_REFUSED(rank.sum(rank.buffer, 9), invalid, "ncclAllReduce: sendbuff: ");
  CHECK_REFUSED(rank.sum(&pageable, 1), invalid, "ncclAllReduce: sendbuff: ");
  CHECK_REFUSED(rank.sum(freed, 1), invalid, "freed");
  CHECK_REFUSED(rank.sum(nullptr, 1), invalid, "NULL");
  CHECK_REFUSED(ncclAllGather(rank.buffer + 1, rank.buffer, 2, ncclInt32, rank.comm, rank.stream),
                invalid, "overlap");
  checkAllToAll(rank, 1, 4);
}

TEST(aBadArgumentEndsANonBlockingCommunicator) {
  Rank rank = connect(1, false)[0];
  CHECK_REFUSED(rank.send(rank.buffer, 1, 1), ncclInvalidArgument, "peer 1");
  CHECK_EQ(stateOf(rank.comm), ncclInvalidArgument);
  CHECK_EQ(rank.sum(rank.buffer, 1), ncclInvalidArgument);
}

TEST(aRefusedCallDropsItsWholeGroup) {
  Rank rank = connect(2)[0];
  CHECK_OK(ncclGroupStart());
  CHECK_OK(rank.send(rank.buffer, 1, 1));
  CHECK_REFUSED(rank.send(rank.buffer, 1, 2), ncclInvalidArgument, "peer 2");
  CHECK_EQ(ncclGroupEnd(), ncclInvalidArgument);
  rank.synchronize();
}

TEST(refusesAGroupThatReceivesIntoWhatItSends) {
  Rank rank = connect(2)[0];
  CHECK_OK(ncclGroupStart());
  CHECK_OK(rank.send(rank.buffer, 2, 1));
  CHECK_OK(rank.receive(rank.buffer + 1, 2, 1));
  CHECK_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "overlaps");
}

TEST(refusesAGroupThatMixesInitWithCommunication) {
  Rank rank = connect(1)[0];
  ncclComm_t another;
  CHECK_OK(ncclGroupStart());
  CHECK_OK(rank.sum(rank.buffer, 1));
  CHECK_OK(ncclCommInitRank(&another, 1, newId(), 0));
  CHECK_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "mixes init");
}

TEST(reportsABufferFreedUnderAQueuedOperation) {
  Rank rank = connect(1)[0];
  CHECK_OK(rank.sum(rank.buffer, 1));
  CUstream other = rank.newStream();
  rank.free(rank.buffer, other);
  CHECK_OK(cuStreamSynchronize(other));
  CHECK(cuStreamSynchronize(rank.stream) != CUDA_SUCCESS);
  CHECK_EQ(stateOf(rank.comm), ncclUnhandledCudaError);
  CHECK_REPORT("ncclAllReduce", "sendbuff", "freed");
}

TEST(reportsTwoThreadsInOneCommunicator) {
  Rank rank = connect(1)[0];
  CHECK_OK(ncclGroupStart());
  CHECK_OK(rank.sum(rank.buffer, 1));
  std::thread([&] {
    CHECK_REFUSED(rank.sum(rank.buffer, 1), ncclInvalidUsage, "two threads");
  }).join();
  CHECK_OK(ncclGroupEnd());
}

TEST(reportsAGroupThatIsNeverEnded) {
  std::thread([] { CHECK_OK(ncclGroupStart()); }).join();
  CHECK_REPORT("no ncclGroupEnd");
}
