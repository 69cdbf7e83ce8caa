// wgmma, setmaxnreg, stmatrix and named barriers.
#include "hopper_fixture.h"

using ptx::FaultKind;
using test::checkFault;
using test::hopperKernel;
using test::PassingKernel;

namespace {

const std::string kFromShared =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0,%f1,%f2,%f3}, %d1, %d1, 0, 1, 1, 0, 0;";
const std::string kFromRegisters =
    "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f4,%f5,%f6,%f7}, {%r4,%r4,%r4,%r4}, %d1, "
    "1, 1, 1, 0;";

// Fills 2 KiB of shared memory with ones. The first wgmma sums 16 ones, and the second adds 16 twos
// to 1.
const PassingKernel kWgmma{R"(
  mov.b32 %r1, 0x3C003C00; mad.lo.u32 %r2, %t, 16, %s;
  st.shared.v4.b32 [%r2], {%r1, %r1, %r1, %r1};
  fence.proxy.async.shared::cta;
  bar.sync 0;
  shr.u32 %r3, %s, 4; cvt.u64.u32 %d1, %r3; or.b64 %d1, %d1, 0x1000080000;
  mov.f32 %f4, 1.0; mov.f32 %f5, 1.0; mov.f32 %f6, 1.0; mov.f32 %f7, 1.0;
  wgmma.fence.sync.aligned; // first
  )" + kFromShared + R"(
  wgmma.commit_group.sync.aligned; // first
  add.f16x2 %r4, %r1, %r1;
  wgmma.fence.sync.aligned; // second
  )" + kFromRegisters + R"(
  wgmma.commit_group.sync.aligned; // second
  wgmma.wait_group.sync.aligned 1;
  st.global.f32 [%gt], %f3;
  wgmma.wait_group.sync.aligned 0;
  st.global.f32 [%gt+512], %f7;
  bar.sync 1;
  st.shared.u32 [%r2], 0;)",
                           128};

test::PtxKernel withRegisters(const std::string& tuning, int keep, int take) {
  auto kernel = hopperKernel(
      "setp.lt.u32 %p1, %t, 128;\n@%p1 bra producer;\n"
      "setmaxnreg.inc.sync.aligned.u32 " +
          std::to_string(take) +
          ";\nst.global.u32 [%gt], 1;\nret;\n"
          "producer: setmaxnreg.dec.sync.aligned.u32 " +
          std::to_string(keep) + ";",
      384);
  kernel.tuning = tuning;
  return kernel;
}

void checkRefused(test::PtxKernel kernel, const std::string& part) {
  try {
    kernel.run();
  } catch (const ptx::ParseError& error) {
    return CHECK_CONTAINS(error.what(), part);
  }
  test::fail(__FILE__, __LINE__, "it was not refused for " + part);
}

}  // namespace

TEST(wgmmaReplacesAddsToOrSubtractsFromItsAccumulators) {
  auto kernel = hopperKernel(kWgmma.body, 128);
  kernel.run();
  auto negated = kWgmma.with("1, 1, 1, 0;", "1, -1, 1, 0;");
  negated.run();
  for (int i = 0; i < 128; ++i) {
    CHECK_EQ(test::bitsAs<float>(kernel.words[i]), 16.f);
    CHECK_EQ(test::bitsAs<float>(kernel.words[128 + i]), 33.f);
    CHECK_EQ(test::bitsAs<float>(negated.words[128 + i]), -31.f);
  }
}

TEST(aWgmmaOwnsItsAccumulatorsUntilTheWaitThatCoversIt) {
  checkFault(kWgmma.without("wgmma.wait_group.sync.aligned 1;"), FaultKind::Race,
             {"reads a register that is still owned by the wgmma", "%f3;"});
  checkFault(kWgmma.without("wgmma.wait_group.sync.aligned 0;"), FaultKind::Race, {"%f7;"});
  checkFault(kWgmma.without("wgmma.commit_group.sync.aligned; // second"), FaultKind::Race,
             {"still owned", "%f3;"});
  checkFault(kWgmma.with("st.global.f32 [%gt], %f3;", "mov.f32 %f4, %f3;"), FaultKind::Race,
             {"writes a register that is still owned"});
}

TEST(aWgmmaOwnsItsRegistersOfA) {
  checkFault(kWgmma.with("st.global.f32 [%gt], %f3;", "add.u32 %r4, %r1, 1;"), FaultKind::Race,
             {"writes a register that is still owned"});
  checkFault(kWgmma.with("{%r4,%r4,", "{%f0,%r4,"), FaultKind::Race,
             {"this wgmma names a register that is still owned"});
}

TEST(onlyWgmmasOfOneShapeShareAccumulators) {
  kWgmma.with(kFromShared, kFromShared + kFromShared).run();
  checkFault(
      kWgmma.with(kFromShared, kFromShared +
                                   "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
                                   "{%f0,%f1,%f2,%f3,%f8,%f9,%f10,%f11}, %d1, %d1, 0, 1, 1, 0, 0;"),
      FaultKind::Race, {"one shape"});
}

TEST(aWgmmaNeedsAFenceAfterOtherAccessesToItsRegisters) {
  checkFault(kWgmma.without("wgmma.fence.sync.aligned; // first"), FaultKind::Race,
             {"first wgmma needs a wgmma.fence"});
  checkFault(kWgmma.without("wgmma.fence.sync.aligned; // second"), FaultKind::Race,
             {"add.f16x2", "a wgmma.fence must lie between"});
}

TEST(operandsInSharedMemoryNeedAProxyFenceAndBothBarriers) {
  checkFault(kWgmma.without("fence.proxy.async.shared::cta;"), FaultKind::Race,
             {"st.shared.v4", "wgmma", "no fence.proxy.async"});
  checkFault(kWgmma.without("bar.sync 0;"), FaultKind::Race, {"st.shared.v4", "wgmma"});
  checkFault(kWgmma.without("bar.sync 1;"), FaultKind::Race, {"st.shared.u32", "wgmma"});
  checkFault(kWgmma.with("st.global.f32 [%gt], %f3;", "bar.sync 2; st.shared.u32 [%s], 0;"),
             FaultKind::Race, {"async-proxy read", "not waited for"});
}

TEST(aBlockMustNotEndWithAWgmmaInFlight) {
  checkFault(kWgmma.with("st.global.f32 [%gt], %f3;", "ret;"), FaultKind::Race, {"in flight"});
}

TEST(aWholeWarpgroupMustAgree) {
  checkFault(hopperKernel(kWgmma.body, 96), FaultKind::IllegalInstruction, {"whole warpgroup"});
  checkFault(kWgmma.with("bar.sync 0;", "bar.sync 0; setp.ge.u32 %p1, %t, 96; @%p1 ret;"),
             FaultKind::IllegalInstruction, {"divergent warpgroup", "warps 0 and 3"});
  checkFault(kWgmma.with("shr.u32 %r3, %s, 4;", "shr.u32 %r3, %r2, 4;"),
             FaultKind::IllegalInstruction, {"different matrix descriptors"});
  checkFault(kWgmma.with("%d1, %d1, 0,", "%d1, %d1, %first,"), FaultKind::IllegalInstruction,
             {"scale-d"});
}

TEST(aDescriptorMustStayInSharedMemory) {
  checkFault(kWgmma.with("0x1000080000", "0x40000080000"), FaultKind::IllegalAddress, {"shared"});
  checkFault(kWgmma.with("0x1000080000", "0x2001000080000"), FaultKind::IllegalInstruction,
             {"base offset"});
}

TEST(whatIsNotEmulatedFailsToLoad) {
  checkRefused(kWgmma.with("m64n8k16.f32.f16.f16", "m64n8k8.f32.tf32.tf32"), "m64nNk16");
  checkRefused(kWgmma.with("m64n8k16", "m64n12k16"), "m64nNk16");
  checkRefused(withRegisters(".maxnreg 168", 20, 232), "24 to 256");
  auto portable = hopperKernel(kWgmma.body, 128);
  portable.target = "sm_90";
  checkRefused(portable, "sm_90a");
}

TEST(setmaxnregSharesOutWhatWasGivenAtEntry) {
  for (auto tuning : {".maxnreg 168", ".maxntid 384 .minnctapersm 1"}) {
    auto kernel = withRegisters(tuning, 24, 240);
    kernel.run();
    CHECK_EQ(std::count(kernel.words.begin(), kernel.words.end(), 1), 256);
    // 32 + 2 * 240 would fit the SM, but not the block.
    checkFault(withRegisters(tuning, 32, 240), FaultKind::Deadlock,
               {"asks for 240 registers", "leave 232 of the 3 x 168"});
  }
}

TEST(setmaxnregNeedsALimitAndTheRightDirection) {
  checkFault(withRegisters(".maxntid 384", 24, 240), FaultKind::IllegalInstruction, {"at entry"});
  checkFault(withRegisters(".maxnreg 168", 176, 168), FaultKind::IllegalInstruction,
             {"cannot decrease 168 registers to 176"});
  checkFault(withRegisters(".maxnreg 168", 24, 160), FaultKind::IllegalInstruction,
             {"cannot increase 168 registers to 160"});
}

TEST(stmatrixWritesForTheWholeWarp) {
  const PassingKernel passing{R"(
    mad.lo.u32 %r1, %t, 16, %s;
    stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%t};
    bar.warp.sync -1;
    ld.shared.u32 %r2, [%st];
    st.global.u32 [%gt], %r2;)",
                              32};
  auto kernel = hopperKernel(passing.body, 32);
  kernel.run();
  for (uint32_t i = 0; i < 32; ++i) CHECK_EQ(kernel.words[i], i);
  checkFault(passing.without("bar.warp.sync -1;"), FaultKind::Race, {"stmatrix"});

  auto transposed = passing.with("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%t};",
                                 "mad.lo.u32 %r3, %t, 0x20002, 0x10000;"
                                 "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r1], {%r3};");
  transposed.run();
  for (uint32_t i = 0; i < 32; ++i) {
    const uint32_t element = i % 4 * 16 + i / 4;
    CHECK_EQ(transposed.words[i], (element + 8) << 16 | element);
  }
}

TEST(aWarpComesToANamedBarrierOnceInARound) {
  const PassingKernel passing{R"(
    setp.lt.u32 %p1, %t, 32;
    @%p1 bar.arrive 1, 64;
    @!%p1 bar.sync 1, 64;)",
                              64};
  checkFault(passing.with("@!%p1 bar.sync", "bar.sync"), FaultKind::IllegalInstruction,
             {"barrier 1 a second time"});
  checkFault(passing.without("@%p1 bar.arrive 1, 64;"), FaultKind::Deadlock, {"32 of its 64"});
}
