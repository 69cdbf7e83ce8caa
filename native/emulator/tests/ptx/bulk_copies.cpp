// Mbarriers, and bulk copies without a tensor map.
#include <numeric>

#include "hopper_fixture.h"

using ptx::FaultKind;
using test::checkFault;
using test::hopperKernel;
using test::PassingKernel;

namespace {

// Loads 512 bytes in two halves, doubles them, stores them further on, and loads again.
const PassingKernel kRoundTrip{R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  bar.sync 0;
  @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 512;
  @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%g], 256, [%bar];
  @%first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%s+256], [%g+256], 256, [%bar];
  bar.sync 4;
  WAIT 0;
  ld.shared.u32 %r1, [%st];
  add.u32 %r1, %r1, %r1;
  st.shared.u32 [%st], %r1;
  fence.proxy.async.shared::cta;
  bar.sync 1;
  @%first cp.async.bulk.global.shared::cta.bulk_group [%g+1024], [%s], 512;
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group.read 0;
  bar.sync 2;
  @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 16;
  @%first cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%g+16], 16, [%bar];
  WAIT 1;)",
                               128};

// Warp 0 writes and arrives, and warp 1 waits and reads.
const PassingKernel kHandOver{R"(
  @%first mbarrier.init.shared.b64 [%bar], 32;
  bar.sync 0;
  setp.lt.u32 %p1, %t, 32;
  @%p1 bra writer;
  WAIT 0;
  ld.shared.u32 %r1, [%s+4];
  ret;
  writer:
  st.shared.u32 [%st], %t;
  mbarrier.arrive.shared.b64 _, [%bar];)",
                              64};

}  // namespace

TEST(copiesMoveTheirBytes) {
  auto kernel = hopperKernel(kRoundTrip.body, 128);
  std::iota(kernel.words.begin(), kernel.words.begin() + 128, 1);
  kernel.run();
  for (uint32_t i = 0; i < 129; ++i) CHECK_EQ(kernel.words[256 + i], i < 128 ? 2 * i + 2 : 0);
}

TEST(aLoadOwnsItsDestinationUntilTheWait) {
  checkFault(kRoundTrip.without("WAIT 0;"), FaultKind::Race,
             {"ld.shared", "async-proxy write", "no wait for its mbarrier"});
}

TEST(aSinglePollDoesNotCompleteALoad) {
  checkFault(kRoundTrip.with("WAIT 0;", "mbarrier.try_wait.parity.shared.b64 %p1, [%bar], 0;"),
             FaultKind::Race, {"ld.shared", "no wait for its mbarrier"});
}

TEST(aWaitOfAnotherWarpOrForTheWrongParityOrdersNothing) {
  checkFault(kRoundTrip.with("WAIT 0;", "setp.ge.u32 %p1, %t, 32; @%p1 bra on; WAIT 0; on:"),
             FaultKind::Race, {"ld.shared", "no wait for its mbarrier"});
  checkFault(kRoundTrip.with("WAIT 0;", "WAIT 1;"), FaultKind::Race, {"no wait for its mbarrier"});
}

TEST(aWrongByteCountIsReported) {
  checkFault(kRoundTrip.with("[%bar], 512", "[%bar], 256"), FaultKind::Race,
             {"ld.shared", "no wait for its mbarrier"});
  checkFault(kRoundTrip.with("[%bar], 512", "[%bar], 528"), FaultKind::Deadlock,
             {"offset 16376", "expects 16 bytes that no copy brings", "try_wait"});
  checkFault(kRoundTrip.with("[%bar], 512", "[%bar], 496"), FaultKind::Deadlock,
             {"gets 16 bytes more than it expects"});
  checkFault(kRoundTrip.with("[%bar], 512", "[%bar], 1048576"), FaultKind::IllegalInstruction,
             {"2^20"});
}

TEST(aStoreNeedsAProxyFenceAfterOrdinaryWrites) {
  const std::string fence = "fence.proxy.async.shared::cta;";
  checkFault(kRoundTrip.without(fence), FaultKind::Race,
             {"st.shared", "bulk_group", "no fence.proxy.async"});
  checkFault(kRoundTrip.with(fence, "@%first " + fence), FaultKind::Race, {"no fence.proxy.async"});
  checkFault(kRoundTrip.with(fence, "fence.proxy.async.global; fence.sc.gpu;"), FaultKind::Race,
             {"no fence.proxy.async"});
  checkFault(kRoundTrip.without("bar.sync 1;"), FaultKind::Race, {"bulk_group"});
  kRoundTrip.with(fence, "bar.sync 3; @%first fence.proxy.async;").run();
}

TEST(aStoreOwnsItsSourceUntilTheWaitThatCoversIt) {
  for (auto part : {"cp.async.bulk.commit_group;", "cp.async.bulk.wait_group.read 0;"})
    checkFault(kRoundTrip.without(part), FaultKind::Race, {"async-proxy read", "not waited for"});
  checkFault(kRoundTrip.with("read 0", "read 1"), FaultKind::Race, {"not waited for"});
}

TEST(aStoreIsUnwrittenAfterAWaitForItsReads) {
  auto seen = [](const std::string& wait) {
    auto kernel = kRoundTrip.with(
        "wait_group.read 0;",
        wait + " 0; ld.global.u32 %r2, [%g+1024]; @%first st.global.u32 [%g+2048], %r2;");
    kernel.words[0] = 21;
    kernel.run();
    return kernel.words[512];
  };
  CHECK_EQ(seen("wait_group.read"), 0);
  CHECK_EQ(seen("wait_group"), 42);
}

TEST(aBlockMustNotEndWithACopyInFlight) {
  checkFault(kRoundTrip.without("WAIT 1;"), FaultKind::Race, {"bulk load is in flight"});
  checkFault(kRoundTrip.with("cp.async.bulk.commit_group;", "ret;"), FaultKind::Race,
             {"the block ends while a bulk store"});
}

TEST(copiesKeepToSixteenBytesAndToTheirMemory) {
  checkFault(kRoundTrip.with("[%s], 512", "[%s], 504"), FaultKind::IllegalInstruction, {"504"});
  checkFault(kRoundTrip.with("[%g+1024]", "[%g+1032]"), FaultKind::MisalignedAddress, {});
  checkFault(kRoundTrip.with("[%s], 512", "[%s+8], 512"), FaultKind::MisalignedAddress, {});
  checkFault(kRoundTrip.with("[%g+1024]", "[%g+16000]"), FaultKind::IllegalAddress, {"global"});
  checkFault(kRoundTrip.with("[%s], 512", "[%s+16000], 512"), FaultKind::IllegalAddress,
             {"shared"});
}

TEST(halvesAreReducedByValue) {
  auto reduced = [](const std::string& operation) {
    auto kernel =
        kRoundTrip.with("cp.async.bulk.global.shared::cta.bulk_group",
                        "cp.reduce.async.bulk.global.shared::cta.bulk_group." + operation);
    kernel.words[0] = 0xC0003C00 / 2;  // -2 and 1, once it is doubled
    kernel.words[256] = 0xBC004000;    // -1 and 2
    kernel.run();
    return kernel.words[256];
  };
  CHECK_EQ(reduced("max.f16"), 0xBC004000);
  CHECK_EQ(reduced("min.f16"), 0xC0003C00);
  CHECK_EQ(reduced("min.bf16"), 0xC0003C00);
  CHECK_EQ(reduced("add.noftz.f16"), 0xC2004200);
}

TEST(floatsAreAddedUnderALock) {
  auto kernel = hopperKernel(R"(
    @!%first ret;
    mov.f32 %f1, 1.5;
    st.shared.v4.f32 [%s], {%f1, %f1, %f1, %f1};
    turn: nanosleep.u32 20; ld.acquire.gpu.global.u32 %r1, [%g+64];
    setp.ne.u32 %p1, %r1, %b; @%p1 bra turn;
    fence.proxy.async;
    cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%g], [%s], 16;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
    fence.proxy.async.global;
    red.global.add.v4.f32 [%g], {%f1, %f1, %f1, %f1};
    st.release.gpu.global.u32 [%g+68], %b;
    red.release.gpu.global.add.u32 [%g+64], 1;)",
                             32);
  kernel.launch.grid.x = 3;
  kernel.run();
  for (int i = 0; i < 4; ++i) CHECK_EQ(test::bitsAs<float>(kernel.words[i]), 9.0f);
  CHECK_EQ(kernel.words[17], 2);
}

TEST(hintsAndPrefetchesChangeNoResult) {
  const PassingKernel hinted{R"(
    createpolicy.fractional.L2::evict_last.L2::evict_first.b64 %d1, 0.5;
    prefetch.tensormap [%g]; prefetch.param.tensormap [data]; prefetch.global.L2 [%g];
    cp.async.bulk.prefetch.L2.global.L2::cache_hint [%g+32], 48, %d1;
    ld.global.L2::cache_hint.u32 %r1, [%gt], %d1;
    st.global.L2::cache_hint.u32 [%gt+128], %r1, %d1;
    cp.async.ca.shared.global.L2::cache_hint [%st], [%gt+128], 4, %d1;
    cp.async.wait_all; bar.sync 0;
    @%first cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%g+256], [%s], 128, %d1;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                             32};
  auto kernel = hopperKernel(hinted.body, 32);
  std::iota(kernel.words.begin(), kernel.words.begin() + 32, 1);
  kernel.run();
  for (uint32_t i = 0; i < 32; ++i) CHECK_EQ(kernel.words[64 + i], i + 1);

  checkFault(hinted.with("48, %d1", "40, %d1"), FaultKind::IllegalInstruction, {"size is 40"});
  checkFault(hinted.with("[%g+32]", "[%g+36]"), FaultKind::MisalignedAddress, {});
  checkFault(hinted.with("prefetch.L2.global.L2::cache_hint [%g+32], 48",
                         "prefetch.tensor.1d.L2.global.tile.L2::cache_hint [%g, {0}]"),
             FaultKind::IllegalInstruction, {"no tensor map"});
  try {
    hinted.with("128, %d1", "128, %r1").run();
    CHECK(false);
  } catch (const ptx::ParseError& error) {
    CHECK_CONTAINS(error.what(), "32 bits where 64 are needed");
  }
}

TEST(anMbarrierOrdersOrdinaryAccesses) {
  checkFault(kHandOver.without("WAIT 0;"), FaultKind::Race, {"ld.shared", "st.shared"});
  checkFault(kHandOver.with("arrive.shared", "arrive.relaxed.cta.shared"), FaultKind::Race, {});
  checkFault(kHandOver.with("mbarrier.arrive.shared.b64 _, [%bar];",
                            "@%first mbarrier.arrive.shared.b64 _, [%bar], 32;"),
             FaultKind::Race, {"by thread 1 "});
}

TEST(anMbarrierMustBeInitializedOnceAndSeenToBe) {
  const std::string init = "@%first mbarrier.init.shared.b64 [%bar], 32;";
  checkFault(kHandOver.without(init), FaultKind::IllegalInstruction, {"not been initialized"});
  checkFault(kHandOver.without("bar.sync 0;"), FaultKind::Race, {"mbarrier.init"});
  checkFault(kHandOver.with(init, init + init), FaultKind::IllegalInstruction, {"again"});
  checkFault(kHandOver.with("[%bar], 32", "[%bar], 0"), FaultKind::IllegalInstruction, {"count 0"});
  checkFault(kHandOver.with("[%s+4]", "[%bar]"), FaultKind::Race, {"not been invalidated"});
  kHandOver.with(init, init + "@%first mbarrier.inval.shared.b64 [%bar];" + init).run();
}

TEST(tooFewOrTooManyArrivalsAreReported) {
  checkFault(kHandOver.with("[%bar], 32", "[%bar], 33"), FaultKind::Deadlock,
             {"lacks 1 of its 33 arrivals"});
  checkFault(kHandOver.with("_, [%bar];", "_, [%bar], 5;"), FaultKind::IllegalInstruction,
             {"gets 5 arrivals where its phase lacks 2"});
}

TEST(eachPhaseMustBeSeenBeforeTheNextBegins) {
  checkFault(kHandOver.with("[%bar], 32", "[%bar], 16"), FaultKind::IllegalInstruction,
             {"before any wait has seen"});
}

TEST(aWaitWithADeadlineReachesIt) {
  checkFault(hopperKernel(R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    bar.sync 0;
    mov.u64 %d1, %globaltimer; add.u64 %d1, %d1, 5000000000;
    poll: mbarrier.try_wait.parity.shared.b64 %p1, [%bar], 0;
    @%p1 ret;
    mov.u64 %d2, %globaltimer; setp.lt.u64 %p1, %d2, %d1;
    @%p1 bra poll;
    trap;)",
                          64),
             FaultKind::Trap, {});
}

TEST(anArrivalsStateNamesItsPhase) {
  auto kernel = hopperKernel(R"(
    @%first mbarrier.init.shared.b64 [%bar], 64;
    bar.sync 0;
    mov.u32 %r3, 0;
    again: st.shared.u32 [%st], %r3; xor.b32 %r1, %st, 128;
    mbarrier.arrive.shared.b64 %d1, [%bar];
    one: mbarrier.test_wait.shared.b64 %p1, [%bar], %d1; @!%p1 bra one;
    ld.shared.u32 %r2, [%r1];
    bar.sync 0;
    add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 5; @%p1 bra again;
    st.global.u32 [%gt], %r2;)",
                             64);
  kernel.run();
  CHECK_EQ(std::count(kernel.words.begin(), kernel.words.end(), 4), 64);
}
