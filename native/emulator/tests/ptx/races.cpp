// Each case creates a race in shared memory by removing one statement from a correct kernel.
#include "fixture.h"

using ptx::FaultKind;
using test::PtxKernel;

namespace {

// Checks that the kernel passes, and that without `guard` the accesses `a` and `b` are reported.
void checkNeeds(const std::string& body, const std::string& guard, const std::string& a,
                const std::string& b, uint32_t threads = 64) {
  PtxKernel(body, threads, 2).run();
  PtxKernel broken(test::replaced(body, guard, ""), threads);
  try {
    broken.run();
  } catch (const ptx::Fault& fault) {
    CHECK_EQ(fault.kind, FaultKind::Race);
    CHECK_CONTAINS(fault.what(), a, b, "PTX line " + std::to_string(broken.lineOf(a)),
                   "PTX line " + std::to_string(broken.lineOf(b)));
    return;
  }
  test::fail(__FILE__, __LINE__, "nothing was reported without " + guard);
}

const std::string kExchange = R"(
  st.shared.u32 [%st], %t;
  bar.sync 0;
  xor.b32 %r1, %st, 128;
  ld.shared.u32 %r2, [%r1];
  bar.sync 1;
  st.shared.u32 [%st], 99;)";

const std::string kPipeline = R"(
  mad.wide.u32 %d1, %t, 16, %g; mad.lo.u32 %r1, %t, 16, %s; xor.b32 %r2, %r1, 512;
  cp.async.cg.shared.global [%r1], [%d1], 16;
  cp.async.commit_group; // first
  cp.async.cg.shared.global [%r1+1024], [%d1], 16;
  cp.async.commit_group;
  cp.async.wait_group 1;
  bar.sync 0;
  ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r4, %r5, %r6, %r7}, [%r2];
  bar.sync 1;
  cp.async.ca.shared.global [%r1], [%d1], 16;
  cp.async.wait_all;
  ld.shared.u32 %r3, [%r1+1024];)";

}  // namespace

TEST(readAfterWriteNeedsABarrier) {
  checkNeeds(kExchange, "bar.sync 0;", "st.shared.u32 [%st], %t", "ld.shared");
}

TEST(writeAfterReadNeedsABarrier) {
  checkNeeds(kExchange, "bar.sync 1;", "ld.shared", "[%st], 99");
}

TEST(raceIsFoundWhicheverWarpRunsFirst) {
  for (std::string writer : {"0", "63"}) {
    checkNeeds("setp.eq.u32 %p1, %t, " + writer + "; setp.eq.u32 %p2, %t, 63 - " + writer + R"(;
      @%p1 st.shared.u32 [%s], 1;
      bar.sync 0;
      @%p2 ld.shared.u32 %r1, [%s];)",
               "bar.sync 0;", "st.shared", "ld.shared");
  }
}

TEST(writesRaceOnlyIfTheirValuesDiffer) {
  PtxKernel("st.shared.u32 [%s], 7;", 64).run();
  PtxKernel("st.shared.u32 [%s], %t;").fault(FaultKind::Race, "st.shared");
}

TEST(neighbouringBytesDoNotRace) {
  std::string body = "add.u32 %r1, %s, %t; st.shared.u8 [%r1], %t;\n ld.shared.u8 %r2, [%r1];";
  PtxKernel(body, 64).run();
  PtxKernel(body + "\n ld.shared.u8 %r2, [%r1+1];").fault(FaultKind::Race, "[%r1+1]");
}

TEST(lanesAreOrderedByAWarpBarrierAndNotByAShuffle) {
  checkNeeds(R"(
    st.shared.u32 [%st], %t;
    shfl.sync.bfly.b32 %r1, %st, 1, 31, -1;
    bar.warp.sync -1;
    ld.shared.u32 %r2, [%r1];)",
             "bar.warp.sync -1;", "st.shared", "ld.shared");
}

TEST(warpBarrierOrdersOnlyItsMembers) {
  std::string body = R"(
    st.shared.u32 [%st], %t;
    setp.lt.u32 %p1, %t, 16; selp.b32 %r1, 0xFFFF, 0xFFFF0000, %p1; bar.warp.sync %r1;
    xor.b32 %r2, %st, DISTANCE; ld.shared.u32 %r3, [%r2];)";
  PtxKernel(test::replaced(body, "DISTANCE", "32")).run();
  PtxKernel(test::replaced(body, "DISTANCE", "64")).fault(FaultKind::Race, "ld.shared");
}

TEST(arrivingOrdersEarlierAccessesOnly) {
  std::string body = R"(
    setp.lt.u32 %p1, %t, 32; @%p1 bra PRODUCER;
    bar.sync 1, 64;
    ld.shared.u32 %r1, [%st+-128];
    ret;
    PRODUCER: st.shared.u32 [%st], %t;
    bar.arrive 1, 64;)";
  PtxKernel(body, 64).run();
  PtxKernel(body + "st.shared.u32 [%st], 0;", 64).fault(FaultKind::Race, "ld.shared");
}

TEST(orderPassesAlongAChainOfNamedBarriers) {
  checkNeeds(R"(
    shr.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; setp.eq.u32 %p1, %r1, 1; setp.eq.u32 %p2, %r1, 2;
    @%p0 st.shared.u32 [%st], %t;
    @!%p2 bar.sync 1, 64;
    @!%p0 bar.sync 2, 64;
    @%p2 ld.shared.u32 %r2, [%st+-256];)",
             "@!%p2 bar.sync 1, 64;", "st.shared", "ld.shared", 96);
}

TEST(anEarlyReadIsRememberedAmongThousands) {
  checkNeeds(R"(
    setp.eq.u32 %p1, %t, 5; setp.eq.u32 %p2, %t, 6; mov.u32 %r2, 0;
    @%p1 ld.shared.u32 %r1, [%s];
    bar.warp.sync -1;
    LOOP: @%p2 ld.shared.u32 %r3, [%s]; @%p2 bar.warp.sync 64;
    add.u32 %r2, %r2, 1; setp.lt.u32 %p3, %r2, 3000; @%p3 bra LOOP;
    @%p2 st.shared.u32 [%s], 1;)",
             "bar.warp.sync -1;", "ld.shared.u32 %r1", "st.shared");
}

TEST(atomicsRaceOnlyWithPlainAccesses) {
  checkNeeds(R"(
    atom.shared.add.u32 %r1, [%s], 1;
    bar.sync 0;
    ld.shared.u32 %r2, [%s];)",
             "bar.sync 0;", "atom.shared", "ld.shared");
}

TEST(volatileDoesNotHideARace) {
  checkNeeds(R"(
    st.volatile.shared.u32 [%st], %t;
    bar.sync 0;
    ld.volatile.shared.u32 %r1, [%s];)",
             "bar.sync 0;", "st.volatile", "ld.volatile");
}

TEST(flagNeedsAFenceOnBothSides) {
  std::string body = R"(
    setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 40;
    @%p0 st.shared.u32 [%s], 0;
    bar.sync 0;
    @%p1 st.shared.u32 [%s+4], 5;
    @%p1 membar.cta;
    @%p1 atom.shared.exch.b32 %r1, [%s], 1;
    @!%p0 ret;
    WAIT: ld.volatile.shared.u32 %r1, [%s]; setp.eq.u32 %p2, %r1, 0; @%p2 bra WAIT;
    fence.acq_rel.cta;
    ld.shared.u32 %r2, [%s+4];)";
  for (const char* fence : {"@%p1 membar.cta;", "fence.acq_rel.cta;"}) {
    checkNeeds(body, fence, "st.shared.u32 [%s+4]", "ld.shared.u32 %r2");
  }
}

TEST(asyncCopyNeedsItsWaitAndThenABarrier) {
  for (const char* guard : {"cp.async.wait_group 1;", "bar.sync 0;", "cp.async.commit_group;"}) {
    checkNeeds(kPipeline, guard, "cp.async.cg.shared.global [%r1],", "ldmatrix");
  }
}

TEST(asyncCopyMustNotOverwriteWhatIsBeingRead) {
  checkNeeds(kPipeline, "bar.sync 1;", "ldmatrix", "cp.async.ca");
}

TEST(aThreadMustWaitEvenForItsOwnCopy) {
  checkNeeds(kPipeline, "cp.async.wait_all;", "[%r1+1024], [%d1]", "ld.shared");
}

TEST(asyncCopyReadsItsSourceAtTheWait) {
  PtxKernel kernel(R"(
    cp.async.ca.shared.global [%st], [%gt], 4; st.global.u32 [%gt], 9; cp.async.wait_all;
    ld.shared.u32 %r1, [%st]; st.global.u32 [%gt+128], %r1;)");
  kernel.run();
  CHECK_EQ(kernel.words[32], 9);
}
