// What differs between NCCL's releases.
#include "fixture.h"

using namespace test;

namespace {

void actAs(const char* version) { setenv("NCCL_EMULATOR_VERSION", version, 1); }

/// A non-blocking rank whose init has been polled until it completed, with no other call since.
Rank polledRank() { return connect(1, false)[0]; }

void retireJob(const Rank& rank) {
  int count;
  CHECK_OK(ncclCommCount(rank.comm, &count));
}

void checkLoneSend(const char* version, ncclResult_t expected) {
  actAs(version);
  auto ranks = connect(2, false);
  for (const Rank& rank : ranks) retireJob(rank);
  CHECK_EQ(ranks[0].send(ranks[0].buffer, 1, 1), expected);
  CHECK_EQ(stateOf(ranks[0].comm), ncclInProgress);
  for (const Rank& rank : ranks) CHECK_OK(ncclCommAbort(rank.comm));
}

}  // namespace

TEST(givesTheChosenVersionAndRefusesABadOne) {
  int version;
  actAs("2.23");
  CHECK_REFUSED(ncclGetVersion(&version), ncclInvalidUsage, "NCCL_EMULATOR_VERSION is \"2.23\"");
  actAs("2.23.4");
  CHECK_OK(ncclGetVersion(&version));
  CHECK_EQ(version, 22304);
}

TEST(aLoneSendClaimsSuccessBefore224) { checkLoneSend("2.23.4", ncclSuccess); }

TEST(aLoneSendIsInProgressFrom224) { checkLoneSend("2.24.3", ncclInProgress); }

TEST(aThreadMustRetireItsJobBeforeItEnds) {
  actAs("2.25.1");
  std::thread([] { retireJob(polledRank()); }).join();
  CHECK_EQ(takeReports(), "");
  std::thread(polledRank).join();
  CHECK_REPORT("use after free", "a thread ended");
}

TEST(aThreadMustRetireItsJobBeforeItUsesAnotherCommunicator) {
  actAs("2.19.3");
  Rank first = polledRank();
  Rank second(1);
  CHECK_REFUSED(ncclCommInitRank(&second.comm, 1, newId(), 0), ncclInvalidUsage, "never retired");
  retireJob(first);
  CHECK_OK(ncclCommInitRank(&second.comm, 1, newId(), 0));
}

TEST(aPollRetiresTheJobFrom226) {
  actAs("2.26.2");
  std::thread(polledRank).join();
  CHECK_EQ(takeReports(), "");
  std::thread([] {
    Rank rank = polledRank();
    CHECK_EQ(rank.sum(rank.buffer, 1), ncclInProgress);
  }).join();
  CHECK_REPORT("use after free");
}
