// Blocks that start together, and take turns at global atomics and spins.
#include <numeric>

#include "hopper_fixture.h"

using ptx::FaultKind;
using test::checkFault;
using test::replaced;

namespace {

constexpr uint32_t kTickets = 12;
constexpr int kSum = 4, kLog = 16;  // in words

const std::string kPoll = "ld.acquire.gpu.global.u32 %r3, [%g+4];";
const std::string kWait = "setp.lt.u32 %p1, %r3, %r1; @%p1 bra turn;";
const std::string kWaitForAdd = "cp.async.bulk.wait_group 0;";
const std::string kSignal = "red.release.gpu.global.add.u32 [%g+4], 1;";

// A persistent kernel. Thread 0 takes tickets, one ahead of their use, and thread 32 works on them:
// it waits for its turn, logs the ticket, and adds 2^24 for ticket 0 and 1 for any other. The sum
// is 2^24 only if ticket 0 comes before all but one of the others.
const std::string kOrderedSum = R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  @%first mbarrier.init.shared.b64 [%bar+-8], 1;
  bar.sync 0;
  mov.u32 %r2, 0;
  setp.eq.u32 %p1, %t, 32; @%p1 bra work;
  @!%first ret;
  take: atom.global.add.u32 %r1, [%g], 1;
  xor.b32 %r2, %r2, 1;
  empty: mbarrier.try_wait.parity.shared.b64 %p1, [%bar+-8], %r2; @!%p1 bra empty;
  st.shared.u32 [%s+16], %r1; mbarrier.arrive.shared.b64 _, [%bar];
  setp.lt.u32 %p1, %r1, 12; @%p1 bra take;
  ret;
  work: mbarrier.try_wait.parity.shared.b64 %p1, [%bar], %r2; @!%p1 bra work;
  xor.b32 %r2, %r2, 1;
  ld.shared.u32 %r1, [%s+16]; mbarrier.arrive.shared.b64 _, [%bar+-8];
  setp.ge.u32 %p1, %r1, 12; @%p1 ret;
  setp.eq.u32 %p1, %r1, 0; selp.f32 %f1, 16777216.0, 1.0, %p1;
  st.shared.v4.f32 [%s], {%f1, %f1, %f1, %f1};
  turn: nanosleep.u32 20; )" + kPoll +
                                kWait +
                                R"(
  ld.global.u32 %r4, [%g+8]; mad.wide.u32 %d1, %r4, 4, %g; st.global.u32 [%d1+64], %r1;
  add.u32 %r4, %r4, 1; st.global.u32 [%g+8], %r4;
  fence.proxy.async;
  cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%g+16], [%s], 16;
  cp.async.bulk.commit_group;
  )" + kWaitForAdd + kSignal + "bra work;";

test::PtxKernel interleaved(const std::string& body, int blocks, uint32_t threads = 64) {
  auto kernel = test::hopperKernel(body, threads);
  kernel.launch.grid.x = 6;
  kernel.launch.interleavedBlocks = blocks;
  return kernel;
}

struct Result {
  float sum;
  std::vector<uint32_t> log;
};

Result resultOf(test::PtxKernel kernel) {
  kernel.run();
  return {test::bitsAs<float>(kernel.words[kSum]),
          {&kernel.words[kLog], &kernel.words[kLog + kTickets]}};
}

void checkInOrder(const Result& result) {
  std::vector<uint32_t> ascending(kTickets);
  std::iota(ascending.begin(), ascending.end(), 0);
  CHECK_EQ(result.log, ascending);
  CHECK_EQ(result.sum, 0x1p24f);
}

}  // namespace

TEST(waitsKeepTheOrderOfTicketsHoweverManyBlocksInterleave) {
  for (int blocks : {1, 2, 3, 4, 64}) checkInOrder(resultOf(interleaved(kOrderedSum, blocks)));
  auto clusters = interleaved(kOrderedSum, 2);
  clusters.tuning = ".reqnctapercluster 2";
  checkInOrder(resultOf(clusters));
}

TEST(aMissingWaitReversesEachWaveOfTickets) {
  const std::string hasty = replaced(kOrderedSum, kWait, "");
  checkInOrder(resultOf(interleaved(hasty, 1)));
  const Result result = resultOf(interleaved(hasty, 4));
  CHECK_EQ(result.log, std::vector<uint32_t>{3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8});
  CHECK_EQ(result.sum, 0x1p24f + 4);
}

TEST(aSignalBeforeTheAddHasEndedChangesTheSum) {
  const std::string early = replaced(kOrderedSum, kWaitForAdd + kSignal, kSignal + kWaitForAdd);
  checkInOrder(resultOf(interleaved(early, 1)));
  CHECK_EQ(resultOf(interleaved(early, 4)).sum, 0x1p24f + 4);
}

TEST(eachKindOfSpinLetsOtherBlocksRun) {
  for (const std::string& poll :
       {std::string("atom.global.add.u32 %r3, [%g+4], 0;"),
        std::string("atom.global.cas.b32 %r3, [%g+4], 99, 99;"),
        "red.global.add.u32 [%g+12], 1;" + kPoll, "mov.u64 %d2, %globaltimer;" + kPoll}) {
    checkInOrder(resultOf(interleaved(replaced(kOrderedSum, kPoll, poll), 4)));
  }
}

TEST(aSpinMayWaitForABlockThatHasNotStarted) {
  for (const std::string& poll : {kPoll, std::string("atom.global.add.u32 %r3, [%g+4], 0;")}) {
    auto kernel = interleaved("sub.u32 %r1, 5, %b; turn:" + poll + kWait + kSignal, 2, 1);
    kernel.run();
    CHECK_EQ(kernel.words[1], 6);
  }
}

TEST(aSpinThatCannotEndIsReported) {
  const std::string silent = replaced(kOrderedSum, kSignal, "");
  for (auto poll : {kPoll.c_str(), "atom.global.add.u32 %r3, [%g+4], 0;"}) {
    checkFault(interleaved(replaced(silent, kPoll, poll), 4), FaultKind::Deadlock,
               {"this loop cannot end", "bra turn"});
  }
  checkFault(interleaved("mov.u32 %r1, 1; turn: add.u32 %r5, %r5, 1;" + kPoll + kWait, 4, 1),
             FaultKind::Deadlock, {"polled a million times"});
}
