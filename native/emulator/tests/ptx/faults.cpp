// Each kind of fault other than a race, injected into a kernel that passes without the change.
#include "fixture.h"

using ptx::FaultKind;
using test::PtxKernel;

namespace {

// Runs the body with "?" replaced by `good`, which must pass, and then by `bad`, which must fault
// at the line that contains `at`. Returns the report.
std::string injectFault(FaultKind kind, const std::string& body, const std::string& good,
                        const std::string& bad, const std::string& at, uint32_t threads = 32) {
  PtxKernel(test::replaced(body, "?", good), threads).run();
  return PtxKernel(test::replaced(body, "?", bad), threads).fault(kind, at);
}

uint64_t conflicts(const std::string& access, int stride) {
  PtxKernel kernel("mad.lo.u32 %r1, %t, " + std::to_string(stride) + ", %s;\n" + access);
  ptx::Statistics statistics = kernel.run();
  CHECK_EQ(statistics.bankConflictsByLine[kernel.lineOf(access)], statistics.bankConflicts);
  return statistics.bankConflicts;
}

}  // namespace

TEST(reportsAccessesOutOfBoundsInEverySpace) {
  const FaultKind kind = FaultKind::IllegalAddress;
  CHECK_CONTAINS(injectFault(kind, "st.global.u32 [%gt+?], 1;", "16256", "16260", "st.global"),
                 "it was freed", "thread (31,0,0)");
  CHECK_CONTAINS(injectFault(kind, "ld.shared.u32 %r1, [%s+?];", "4092", "4096", "ld.shared"),
                 "out-of-bounds read", "offset 4096 in a space of 4096");
  injectFault(kind, "ld.shared.u32 %r1, [%s+?];", "0", "-4", "ld.shared");
  injectFault(kind, "cvta.shared.u64 %d1, memory; ld.u32 %r1, [%d1+?];", "4092", "4096", "ld.u32");
  injectFault(kind, ".local .b32 a[4]; st.local.u32 [a+?], 1;", "12", "16", "st.local");
  injectFault(kind, "ld.param.u32 %r1, [data+?];", "4", "8", "ld.param.u32");
  injectFault(kind, "cvta.param.u64 %d1, data; ?;", "ld.u32 %r1, [%d1]", "st.u32 [%d1], 1",
              "st.u32");
  injectFault(kind, "cp.async.ca.shared.global [%st], [%g+16384], 4, ?;", "0", "1", "cp.async");
  injectFault(kind, "ldmatrix.sync.aligned.m8n8.x1.b16 {%r1}, [?];", "memory", "%g", "ldmatrix");
}

TEST(reportsAnAccessThatStraddlesTheEnd) {
  PtxKernel kernel("ld.global.v2.u32 {%r1, %r2}, [%g];");
  kernel.words.resize(1);
  CHECK_CONTAINS(kernel.fault(FaultKind::IllegalAddress, "ld.global"), "past the end of 4 bytes");
}

TEST(reportsMisalignedAccesses) {
  for (std::string access :
       {"ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%g+?];", "st.shared.v2.u64 [%s+?], {%g, %g};",
        "cp.async.cg.shared.global [%s+?], [%g], 16;",
        "cp.async.cg.shared.global [%s], [%g+?], 16;",
        "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s+?];"}) {
    injectFault(FaultKind::MisalignedAddress, access, "16", "8", access.substr(0, 9));
  }
  injectFault(FaultKind::MisalignedAddress, "red.global.add.u32 [%g+?], 1;", "4", "2",
              "red.global");
}

TEST(freshRegistersAndMemoryHoldNaNInEveryBlock) {
  PtxKernel kernel(R"(
    .local .b32 own; ld.local.u32 %r1, [own]; ld.shared.u32 %r2, [%s];
    add.u32 %r5, %t, 1; st.global.u32 [%g+64], %r5; setp.eq.u32 %p1, %t, 1; @%p1 mov.u32 %r4, 0;
    mad.wide.u32 %d1, %b, 16, %g; st.global.v4.u32 [%d1], {%r1, %r2, %r3, %r4};
    st.local.u32 [own], 0; st.shared.u32 [%s], 0; mov.u32 %r3, 0;)",
                   1, 3);
  kernel.run();
  for (int i = 0; i < 12; ++i) CHECK_EQ(kernel.words[i], 0xFFFFFFFF);
}

TEST(reportsDivergentAlignedInstructions) {
  const FaultKind kind = FaultKind::IllegalInstruction;
  const std::string some = "setp.lt.u32 %p1, %t, ?;\n";
  for (std::string aligned :
       {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%s];",
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1, %r2}, {%t, %t}, {%t}, {%t, %t};"}) {
    for (std::string way : {"@%p1 " + aligned, "@!%p1 ret;\n" + aligned,
                            "@!%p1 bra SKIP;\n" + aligned + "\nSKIP: bar.sync 0;"}) {
      CHECK_CONTAINS(injectFault(kind, some + way, "32", "20", aligned), "divergent .aligned");
    }
  }
  std::string twoPlaces = some + "@%p1 bra OTHER;\n BARRIER 0; ret;\n OTHER: BARRIER 00;";
  auto with = [&](const char* name) {
    std::string body = test::replaced(test::replaced(twoPlaces, "BARRIER", name), "BARRIER", name);
    return PtxKernel(test::replaced(body, "?", "20"), 64);
  };
  with("barrier.sync").run();
  CHECK_CONTAINS(with("bar.sync").fault(kind, "bar.sync 0;"), "divergent .aligned");
}

TEST(reportsBadMemberMasks) {
  const FaultKind kind = FaultKind::IllegalInstruction;
  CHECK_CONTAINS(injectFault(kind, "shfl.sync.idx.b32 %r1, %t, 0, 31, ?;", "-1", "0xFFFF", "shfl"),
                 "bad member mask", "thread (16,0,0)");
  CHECK_CONTAINS(injectFault(kind, R"(
    setp.lt.u32 %p1, %t, 16;
    @%p1 vote.sync.any.pred %p2, %p1, ?;
    bar.sync 0;)",
                             "0xFFFF", "0x1FFFF", "vote"),
                 "bad member mask", "cannot come");
}

TEST(reportsBadOperandValues) {
  const FaultKind kind = FaultKind::IllegalInstruction;
  injectFault(kind, "mov.u32 %r1, ?; bar.sync %r1;", "15", "16", "bar.sync");
  injectFault(kind, "mov.u32 %r1, ?; bar.sync 0, %r1;", "32", "31", "bar.sync");
  injectFault(kind, "mov.u32 %r1, ?; cp.async.ca.shared.global [%st], [%g], 4, %r1;", "4", "5",
              "cp.async");
  injectFault(kind, "mov.u32 %r1, ?; L: .branchtargets A; brx.idx %r1, L; A: ret;", "0", "1",
              "brx");
}

TEST(reportsBarriersThatCannotComplete) {
  CHECK_CONTAINS(injectFault(FaultKind::Deadlock, "bar.sync 3, ?;", "64", "96", "bar.sync", 64),
                 "barrier 3", "64 of its 96 threads");
  injectFault(FaultKind::Deadlock, "shr.u32 %r1, %t, ?; bar.sync %r1;", "6", "5", "bar.sync", 64);
}

TEST(reportsSpinningThatCannotEnd) {
  const std::string poll = "ld.volatile.global.u32 %r1, [%g]; setp.ne.u32 %p1, %r1, ?;\n";
  for (std::string more : {"", "bar.sync 0;", "nanosleep.u32 100;", "st.shared.u32 [%st], %r1;"}) {
    injectFault(FaultKind::Deadlock, "SPIN:" + poll + more + "@%p1 bra SPIN;", "0", "1", "bra SPIN",
                96);
  }
  injectFault(FaultKind::Deadlock, "setp.eq.u32 %p1, %t, ?;\n SPIN: @%p1 bra SPIN;\n bar.sync 0;",
              "99", "40", "bra SPIN", 64);
  CHECK_CONTAINS(
      injectFault(FaultKind::Deadlock, "SPIN: add.u32 %r2, %r2, 1;" + poll + "@%p1 bra SPIN;", "0",
                  "1", "bra SPIN", 1),
      "a million times");
}

TEST(reportsAGridBarrierOverMoreBlocksThanFit) {
  for (uint32_t blocks : {4, 9}) {
    PtxKernel kernel(R"(
      setp.ne.u32 %p1, %t, 0; @%p1 ret; red.global.add.u32 [%g], 1; mov.u32 %r2, %nctaid.x;
      SPIN: ld.acquire.gpu.global.u32 %r1, [%g]; setp.lt.u32 %p1, %r1, %r2; @%p1 bra SPIN;)",
                     1024, blocks);
    kernel.launch.multiprocessors = 2;
    blocks == 4 ? void(kernel.run()) : void(kernel.fault(FaultKind::Deadlock, "bra SPIN"));
  }
}

TEST(reportsTrapsAndRunawayRecursion) {
  injectFault(FaultKind::Trap, "setp.eq.u32 %p1, %t, ?; @%p1 trap;", "32", "31", "trap");
  PtxKernel kernel("call again;");
  kernel.declarations = ".func again() { call.uni again; ret; }";
  kernel.fault(FaultKind::StackOverflow, "call.uni again");
}

TEST(cancellingEndsALaunch) {
  std::atomic<bool> cancelled{true};
  PtxKernel kernel("L: red.global.add.u32 [%g], 1; bra L;");
  kernel.launch.cancelled = &cancelled;
  try {
    kernel.run();
    CHECK(false);
  } catch (const ptx::Fault& fault) {
    CHECK_EQ(fault.kind, FaultKind::Cancelled);
  }
}

TEST(countsBankConflictsByPhase) {
  const std::string word = "ld.shared.u32 %r2, [%r1];", pair = "st.shared.u64 [%r1], %g;";
  CHECK_EQ(conflicts(word, 0), 0);
  CHECK_EQ(conflicts(word, 4), 0);
  CHECK_EQ(conflicts(word, 8), 1);
  CHECK_EQ(conflicts(word, 12), 0);
  CHECK_EQ(conflicts(word, 128), 31);
  CHECK_EQ(conflicts("ld.shared.u8 %r2, [%r1];", 1), 0);
  CHECK_EQ(conflicts(pair, 8), 0);
  CHECK_EQ(conflicts(pair, 16), 2);
  for (const char* wide : {"ld.shared.v4.u32 {%r2, %r3, %r4, %r5}, [%r1];",
                           "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r2, %r3, %r4, %r5}, [%r1];",
                           "cp.async.cg.shared.global [%r1], [%g], 16;"}) {
    CHECK_EQ(conflicts(wide, 16), 0);
    CHECK_EQ(conflicts(wide, 80), 0);
    CHECK_EQ(conflicts(wide, 32), 4);
    CHECK_EQ(conflicts(wide, 128), 28);
  }
}
