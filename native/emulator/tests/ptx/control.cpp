// Divergence, progress, and the instructions that span a warp.
#include <numeric>

#include "fixture.h"

using test::PtxKernel;

namespace {

// Checks what the body leaves in %r0 of each lane.
template <typename Expected>
void checkLanes(const std::string& body, Expected expected, const std::string& declarations = "") {
  PtxKernel kernel(body + "\n st.global.u32 [%gt], %r0;");
  kernel.declarations = declarations;
  kernel.run();
  std::vector<uint32_t> wanted;
  for (uint32_t lane = 0; lane < 32; ++lane) wanted.push_back(expected(lane));
  kernel.words.resize(32);
  CHECK_EQ(kernel.words, wanted);
}

uint32_t everyLane(uint32_t) { return ~0u; }

}  // namespace

TEST(reconvergesHoweverTheCodeIsLaidOut) {
  checkLanes(R"(
    setp.lt.u32 %p1, %t, 7; @%p1 bra COLD;
    JOIN: activemask.b32 %r0; bra END;
    COLD: add.u32 %r1, %t, 1; bra JOIN;
    END:)",
             everyLane);
  checkLanes(R"(
    mov.u32 %r1, 0; bra LOOP;
    AFTER: activemask.b32 %r0; bra END;
    LOOP: setp.eq.u32 %p1, %r1, %t; @%p1 bra AFTER; add.u32 %r1, %r1, 1; bra LOOP;
    END:)",
             everyLane);
}

TEST(lanesThatContinueWaitForTheRestOfTheIteration) {
  checkLanes(R"(
    mov.u32 %r0, -1; mov.u32 %r1, 0;
    LOOP: activemask.b32 %r2; and.b32 %r0, %r0, %r2;
    add.u32 %r1, %r1, 1; setp.eq.u32 %p1, %r1, 9; @%p1 bra END;
    setp.lt.u32 %p2, %t, %r1; @%p2 bra LOOP;
    add.u32 %r3, %t, 1; bra LOOP;
    END:)",
             everyLane);
}

TEST(branchTablesAndNestedScopesKeepTheirOwnNames) {
  checkLanes(R"(
    rem.u32 %r1, %t, 3; TABLE: .branchtargets A, B, C; brx.idx %r1, TABLE;
    A: { .reg .b32 %t; mov.u32 %t, 10; bra END; trap; END: mov.u32 %r0, %t; } bra END;
    B: { .reg .v2 .b32 v; mov.v2.b32 v, {5, 20}; mov.u32 %r0, v.y; } bra END;
    C: mov.u32 %r0, %t;
    END:)",
             [](uint32_t lane) { return lane % 3 == 2 ? lane : 10 + 10 * (lane % 3); });
}

TEST(callsRecurseToADepthThatDiffersByLane) {
  checkLanes(
      "{ .param .b32 a, r; st.param.b32 [a], %t; call (r), sum, (a); ld.param.b32 %r0, [r]; }",
      [](uint32_t lane) { return lane * (lane + 1) / 2; }, R"(
    .func (.param .b32 out) sum(.param .b32 in) {
      .reg .b32 n, rest; .reg .pred done; .param .b32 a, r;
      ld.param.b32 n, [in]; mov.u32 rest, 0; setp.eq.u32 done, n, 0; @done bra END;
      sub.u32 rest, n, 1; st.param.b32 [a], rest; call (r), sum, (a); ld.param.b32 rest, [r];
      END: add.u32 n, n, rest; st.param.b32 [out], n; ret;
    })");
}

TEST(aSpinLockInsideAWarpMakesProgress) {
  PtxKernel kernel(R"(
    setp.eq.u32 %p0, %t, 0; @%p0 st.shared.v2.u32 [%s], {0, 0}; bar.sync 0;
    LOCK: atom.acquire.cta.shared.cas.b32 %r1, [%s], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra LOCK;
    ld.shared.u32 %r2, [%s+4]; add.u32 %r2, %r2, %t; st.shared.u32 [%s+4], %r2;
    st.release.cta.shared.u32 [%s], 0;
    bar.sync 0; ld.shared.u32 %r2, [%s+4]; st.global.u32 [%g], %r2;)",
                   96);
  kernel.run();
  CHECK_EQ(kernel.words[0], 95 * 96 / 2);
}

TEST(blocksRunOutOfOrderYetMayWaitForEarlierOnes) {
  const std::string ticket =
      "atom.global.add.u32 %r1, [%g], 1; mad.wide.u32 %d1, %r1, 4, %g; st.global.u32 [%d1+4], %b;";
  auto order = [](const std::string& body) {
    PtxKernel kernel(body, 1, 50);
    kernel.run();
    return std::vector<uint32_t>(&kernel.words[1], &kernel.words[51]);
  };
  std::vector<uint32_t> ascending(50), free = order(ticket);
  std::iota(ascending.begin(), ascending.end(), 0);
  CHECK(free != ascending && std::is_permutation(free.begin(), free.end(), ascending.begin()));
  CHECK_EQ(order(ticket), free);
  CHECK_EQ(order("WAIT: ld.acquire.gpu.u32 %r2, [%g]; setp.ne.u32 %p1, %r2, %b; @%p1 bra WAIT;" +
                 ticket),
           ascending);
}

TEST(aLongLoopIsNotMistakenForASpin) {
  checkLanes("mov.u32 %r0, 0; L: add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 2000000; @%p1 bra L;",
             [](uint32_t) { return 2000000; });
}

TEST(exitedThreadsDoNotHoldUpABarrier) {
  PtxKernel kernel(R"(
    setp.ge.u32 %p1, %t, 40; @%p1 ret;
    bar.red.popc.u32 %r1, 0, !%p1; st.global.u32 [%gt], %r1;)",
                   100);
  kernel.run();
  CHECK_EQ(kernel.words[39], 40);
}

TEST(lanesMeetAtDifferentShuffles) {
  checkLanes(R"(
    setp.lt.u32 %p1, %t, 16; add.u32 %r1, %t, 100; @%p1 bra LOW;
    shfl.sync.bfly.b32 %r0, %r1, 16, 31, -1; bra END;
    LOW: shfl.sync.bfly.b32 %r0, %t, 16, 31, -1;
    END:)",
             [](uint32_t lane) { return lane < 16 ? lane + 116 : lane - 16; });
}

TEST(aShuffleTellsWhetherItsSourceWasInRange) {
  checkLanes("shfl.sync.up.b32 %r0|%p1, %t, 3, 0x1800, -1; @!%p1 mov.u32 %r0, 99;",
             [](uint32_t lane) { return lane % 8 < 3 ? 99 : lane - 3; });
}

TEST(matchVoteAndReduceKeepToTheirMembers) {
  const std::string halves = "setp.lt.u32 %p1, %t, 16; selp.b32 %r9, 0xFFFF, 0xFFFF0000, %p1;";
  checkLanes(
      halves + "and.b32 %r1, %t, 3; mov.b64 %d1, {%b, %r1}; match.any.sync.b64 %r0, %d1, %r9;",
      [](uint32_t lane) { return 0x1111u << (lane & 19); });
  checkLanes(halves + "max.u32 %r1, %t, 15; match.all.sync.b32 %r0|%p2, %r1, %r9;",
             [](uint32_t lane) { return lane < 16 ? 0xFFFF : 0; });
  checkLanes(
      halves +
          "setp.lt.u32 %p2, %t, 20; vote.sync.uni.pred %p3, !%p2, %r9; selp.b32 %r0, 1, 0, %p3;",
      [](uint32_t lane) { return lane < 16; });
  checkLanes(halves + "sub.s32 %r1, %t, 20; redux.sync.min.s32 %r0, %r1, %r9;",
             [](uint32_t lane) { return lane < 16 ? -20 : -4; });
}

TEST(atomicsWrapAndAddHalves) {
  PtxKernel kernel(R"(
    red.global.inc.u32 [%g], 9; red.global.dec.u32 [%g+4], 9;
    mov.b32 %r1, 0x3C004000; red.add.noftz.f16x2 [%g+8], %r1;
    mov.b32 %r1, 1; red.global.add.f32 [%g+12], %r1;
    cvt.s64.s32 %d1, %t; neg.s64 %d1, %d1; red.global.min.s64 [%g+16], %d1;
    red.global.add.f64 [%g+24], 0.5;)");
  kernel.run();
  kernel.words.resize(8);
  CHECK_EQ(kernel.words, std::vector<uint32_t>{2, 8, 0x50005400, 0, -31u, ~0u, 0, 0x40300000});
}
