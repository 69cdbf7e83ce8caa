// Thread block clusters: their barrier, distributed shared memory and multicast.
#include <regex>

#include "hopper_fixture.h"
#include "ptx/tensor_map.h"

using ptx::FaultKind;
using test::checkFault;

namespace {

constexpr int kOutput = 2048, kMap = 3072;  // in words

// A kernel of two clusters of two blocks. Besides the names of hopperKernel, it has %rank and
// %peer, %peerS and %peerBar for the other block's %s and %bar, and %out for the thread's own word
// from kOutput on. `AWAIT(address, parity);` polls an mbarrier, and `SYNC;` is the cluster's
// barrier.
//
// Global memory starts with three tiles of 16 rows of 64 f16 values. Tile t holds t + 1 in its
// first half and twice that in its second. The tensor map at kMap has a box of half a tile.
test::PtxKernel clusterKernel(std::string body, uint32_t threads) {
  body = std::regex_replace(
      body, std::regex(R"(AWAIT\((.*), (.*)\);)"),
      "{ poll: mbarrier.try_wait.parity.shared::cta.b64 %p7, [$1], $2; @!%p7 bra poll; }");
  body = std::regex_replace(body, std::regex("SYNC;"),
                            "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
  auto kernel = test::hopperKernel(R"(
    .reg .b32 %rank, %peer, %peerS, %peerBar; .reg .b64 %out;
    mov.u32 %rank, %cluster_ctarank; xor.b32 %peer, %rank, 1;
    mapa.shared::cluster.u32 %peerS, %s, %peer; mapa.shared::cluster.u32 %peerBar, %bar, %peer;
    mad.wide.u32 %out, %b, 512, %gt; add.u64 %out, %out, 8192;
    )" + body,
                                   threads);
  kernel.tuning = ".explicitcluster .reqnctapercluster 2, 1, 1";
  kernel.launch.grid.x = 4;

  constexpr uint32_t kHalves[] = {0x3C00, 0x4000, 0x4000, 0x4400, 0x4200, 0x4600};
  for (int i = 0; i < 6 * 256; ++i) kernel.words[i] = kHalves[i / 256] * 0x10001;
  ptx::TensorMap map;
  map.address = kernel.kBase;
  map.rank = 2;
  map.type = ptx::Type::F16;
  map.extents[0] = 64, map.extents[1] = 48;
  map.strides[0] = 2, map.strides[1] = 128;
  map.box[0] = 64, map.box[1] = 8;
  std::memcpy(&kernel.words[kMap], &map, sizeof map);
  return kernel;
}

// A cluster kernel that runs without a fault. with() and without() return a changed copy.
struct PassingCluster {
  std::string body;
  uint32_t threads;

  // Returns the output, 128 words for each block.
  std::vector<uint32_t> run() const {
    auto kernel = clusterKernel(body, threads);
    kernel.run();
    return {&kernel.words[kOutput], &kernel.words[kOutput + 512]};
  }
  PassingCluster with(const std::string& part, const std::string& change) const {
    return {test::replaced(body, part, change), threads};
  }
  PassingCluster without(const std::string& part) const { return with(part, ""); }
  operator test::PtxKernel() const { return clusterKernel(body, threads); }
};

// CUTLASS's pipeline with one stage: %bar is "full" and %bar-8 is "empty". Warp 4 of each block
// multicasts half of each tile, and warps 0 to 3 multiply the tile by its first rows.
const PassingCluster kPipeline{R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  @%first mbarrier.init.shared.b64 [%bar+-8], 8;
  fence.mbarrier_init.release.cluster;
  barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;
  mov.u32 %r1, 0;
  setp.gt.u32 %p1, %t, 128; @%p1 ret;
  setp.eq.u32 %p1, %t, 128; @%p1 bra produce;
  shr.u32 %r3, %s, 4; cvt.u64.u32 %d1, %r3; or.b64 %d1, %d1, 0x1000080000;
  and.b32 %r4, %t, 31; setp.eq.u32 %p2, %r4, 0;
  consume:
  AWAIT(%bar, %r1);
  setp.ne.u32 %p3, %r1, 0;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0,%f1,%f2,%f3}, %d1, %d1, %p3, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  wgmma.wait_group.sync.aligned 0;
  @%p2 mbarrier.arrive.shared::cluster.b64 _, [%peerBar+-8];
  @%p2 mbarrier.arrive.shared::cta.b64 _, [%bar+-8];
  add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 3; @%p1 bra consume;
  st.global.f32 [%out], %f0;
  ret;
  produce:
  xor.b32 %r2, %r1, 1;
  AWAIT(%bar+-8, %r2);
  mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 2048;
  mad.lo.u32 %r5, %rank, 1024, %s; mad.lo.u32 %r6, %r1, 2, %rank; shl.b32 %r6, %r6, 3;
  mov.b16 %h1, 3; mov.b64 %d2, 0x1000000000000000; add.u64 %d3, %g, 12288;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%r5], [%d3, {0, %r6}], [%bar], %h1, %d2;
  add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 3; @%p1 bra produce;
  AWAIT(%bar+-8, 0);)",
                               160};

// Each thread writes a word of the other block, and then reads a word of each block.
const PassingCluster kExchange{R"(
  SYNC; // started
  mad.lo.u32 %r1, %t, 4, %peerS; mad.lo.u32 %r2, %b, 100, %t;
  st.shared::cluster.u32 [%r1], %r2;
  SYNC; // written
  ld.shared.u32 %r3, [%st];
  ld.shared::cluster.u32 %r4, [%peerS+4];
  mad.lo.u32 %r3, %r4, 1000, %r3; st.global.u32 [%out], %r3;
  SYNC; // read)",
                               64};

// Block 0 passes a ticket to block 1, which writes it out.
const std::string kTicketStart = R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  SYNC;
  @!%first ret;
  add.u32 %r1, %b, 7; setp.eq.u32 %p1, %rank, 0; @!%p1 bra receive;)";

const PassingCluster kStoredTicket{kTicketStart + R"(
  st.shared::cluster.u32 [%peerS+16], %r1;
  mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%peerBar];
  ret;
  receive: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p1, [%bar], 0; @!%p1 bra receive;
  ld.shared.u32 %r2, [%s+16]; st.global.u32 [%out], %r2;)",
                                   32};

const PassingCluster kAsyncTicket{kTicketStart + R"(
  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%peerS+4], %r1, [%peerBar];
  st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%peerS+16], {1, 2, 3, %r1}, [%peerBar];
  ret;
  receive: st.shared.u32 [%s], 100;
  mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 20;
  AWAIT(%bar, 0);
  ld.shared.v2.u32 {%r2, %r3}, [%s]; ld.shared.v4.u32 {%r4, %r5, %r6, %r7}, [%s+16];
  mad.lo.u32 %r2, %r2, %r6, %r3; mad.lo.u32 %r2, %r7, 10, %r2; st.global.u32 [%out], %r2;)",
                                  32};

}  // namespace

TEST(specialRegistersPlaceABlockInItsCluster) {
  test::PtxKernel kernel(R"(
    mov.u32 %r1, %ctaid.y; mad.lo.u32 %r1, %r1, 4, %b; mad.wide.u32 %d1, %r1, 48, %g;
    mov.u32 %r1, %cluster_ctarank; mov.u32 %r2, %cluster_nctarank;
    mov.u32 %r3, %cluster_ctaid.x; mov.u32 %r4, %cluster_ctaid.y;
    st.global.v4.u32 [%d1], {%r1, %r2, %r3, %r4};
    mov.u32 %r1, %clusterid.x; mov.u32 %r2, %clusterid.y;
    mov.u32 %r3, %nclusterid.x; mov.u32 %r4, %nclusterid.y;
    st.global.v4.u32 [%d1+16], {%r1, %r2, %r3, %r4};
    mov.u32 %r1, %cluster_nctaid.x; mov.u32 %r2, %cluster_nctaid.y; mov.u32 %r3, %cluster_nctaid.z;
    mov.pred %p1, %is_explicit_cluster; selp.u32 %r4, 1, 0, %p1;
    st.global.v4.u32 [%d1+32], {%r1, %r2, %r3, %r4};)",
                         1);
  kernel.target = "sm_90";
  kernel.tuning = ".reqnctapercluster 2, 3";
  kernel.launch.grid = {4, 9, 1};
  kernel.run();
  for (uint32_t block = 0; block < 36; ++block) {
    const uint32_t x = block % 4, y = block / 4, *words = &kernel.words[12 * block];
    CHECK_EQ(
        std::vector(words, words + 12),
        std::vector<uint32_t>{x % 2 + y % 3 * 2, 6, x % 2, y % 3, x / 2, y / 3, 2, 3, 2, 3, 1, 1});
  }
}

TEST(aMulticastPipelineGivesBothBlocksEveryTile) {
  std::vector<uint32_t> output = kPipeline.run();
  for (int i = 0; i < 512; ++i)
    CHECK_EQ(test::bitsAs<float>(output[i]), (i % 128 < 64 ? 16.f : 32.f) * (1 + 4 + 9));
}

TEST(aMulticastMustNotOverwriteWhatTheOtherBlockMayRead) {
  const std::string remote = "@%p2 mbarrier.arrive.shared::cluster.b64 _, [%peerBar+-8];";
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
  checkFault(kPipeline.without(remote).with("[%bar+-8], 8", "[%bar+-8], 4"), FaultKind::Race,
             {"multicast", "is not ordered after", "of the cluster's block 1"});
  checkFault(kPipeline.without(remote).with(wait, remote + wait), FaultKind::Race,
             {"multicast", "async-proxy read", "wgmma"});
  checkFault(kPipeline.with(remote, remote + "ld.shared.u32 %r7, [%s+1024];"), FaultKind::Race,
             {"multicast", "ld.shared"});
}

TEST(aMulticastOwnsItsDestinationInEachBlockUntilThatBlocksWait) {
  checkFault(kPipeline.with("AWAIT(%bar, %r1);",
                            "setp.eq.u32 %p4, %rank, 1; @%p4 bra on;\nAWAIT(%bar, %r1);\non:"),
             FaultKind::Race, {"multicast", "wgmma", "no wait for its mbarrier"});
  checkFault(kPipeline.with("[%bar], 2048", "[%bar], 1024"), FaultKind::Race,
             {"no wait for its mbarrier"});
}

TEST(aMulticastMaskMustStayInTheCluster) {
  checkFault(kPipeline.with("%h1, 3", "%h1, 7"), FaultKind::IllegalInstruction, {"mask is 0x7"});
  checkFault(kPipeline.with("%h1, 3", "%h1, 0"), FaultKind::IllegalInstruction, {"mask is 0x0"});
}

TEST(aWaitThatNoBlockCanEndIsADeadlock) {
  checkFault(kPipeline.with("%h1, 3", "%h1, 1"), FaultKind::Deadlock,
             {"of the cluster's block 1", "expects 2048 bytes that no copy brings"});
  checkFault(kPipeline.with("[%bar+-8], 8", "[%bar+-8], 9"), FaultKind::Deadlock,
             {"lacks 1 of its 9 arrivals"});
  checkFault(kExchange.with("SYNC; // read", "barrier.cluster.wait;"), FaultKind::Deadlock,
             {"warp 0 of the cluster's block 0 has not arrived"});
}

TEST(aRemoteUseMustBeOrderedAfterTheInitialization) {
  checkFault(kPipeline.without("fence.mbarrier_init.release.cluster;"), FaultKind::Race,
             {"mbarrier.init"});
  const std::string init = "@%first mbarrier.init.shared.b64 [%bar], 1;";
  auto late = kStoredTicket.without(init).with("SYNC;", "SYNC;" + init);
  checkFault(late, FaultKind::Race,
             {"mbarrier.init", "of the cluster's block 1", "mbarrier.arrive"});
  checkFault(late.with("%p1, %rank, 0", "%p1, %rank, 1"), FaultKind::IllegalInstruction,
             {"block 0 has not been initialized"});
}

TEST(blocksReadAndWriteEachOthersSharedMemory) {
  std::vector<uint32_t> output = kExchange.run();
  for (uint32_t block = 0; block < 4; ++block) {
    for (uint32_t t = 0; t < 64; ++t)
      CHECK_EQ(output[128 * block + t], (100 * block + 1) * 1000 + 100 * (block ^ 1) + t);
  }
  CHECK_EQ(kExchange
               .with("ld.shared::cluster.u32 %r4, [%peerS+4];",
                     "cvt.u64.u32 %d1, %s; cvta.shared.u64 %d1, %d1; mapa.u64 %d1, %d1, %peer;"
                     "ld.u32 %r4, [%d1+4];")
               .run(),
           output);
}

TEST(aRemoteAddressNeedsTheClustersStateSpaceAndAValidRank) {
  checkFault(kExchange.with("ld.shared::cluster", "ld.shared"), FaultKind::IllegalAddress, {});
  checkFault(kExchange.with("SYNC; // started", "SYNC; mapa.shared::cluster.u32 %peerS, %s, 2;"),
             FaultKind::IllegalAddress, {"st.shared::cluster"});
  checkFault(kAsyncTicket.with("%r1, [%peerBar]", "%r1, [%bar]"), FaultKind::IllegalAddress,
             {"same block as the destination"});
}

TEST(aRemoteAccessMustBeOrderedAfterTheBlocksStart) {
  checkFault(kExchange.with("SYNC; // started", "bar.sync 0;"), FaultKind::Race,
             {"not ordered after that block's start"});
  kExchange.with("SYNC; // started", "barrier.cluster.arrive.relaxed; barrier.cluster.wait;").run();
}

TEST(onlyAReleaseToTheClusterOrdersItsBlocks) {
  const std::string sync = "SYNC; // written";
  const std::string relaxed = "barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;";
  checkFault(kExchange.with(sync, "bar.sync 0;"), FaultKind::Race, {"st.shared::cluster"});
  checkFault(kExchange.with(sync, relaxed), FaultKind::Race, {"no barrier lies between"});
  checkFault(kExchange.with(sync, "fence.acq_rel.cta;" + relaxed), FaultKind::Race,
             {"no release with the scope .cluster"});
  CHECK_EQ(kExchange.with(sync, "fence.acq_rel.cluster;" + relaxed).run(), kExchange.run());
}

TEST(aBlockMustOutliveTheAccessesToIt) {
  checkFault(kExchange.without("SYNC; // read"), FaultKind::Race,
             {"may be gone before this access", "ld.shared::cluster"});
  checkFault(kPipeline.without("AWAIT(%bar+-8, 0);"), FaultKind::Race,
             {"may be gone before this access", "mbarrier.arrive.shared::cluster"});
  checkFault(kAsyncTicket.with("receive:", "receive: ret;"), FaultKind::Race,
             {"in flight", "st.async"});
  checkFault(
      kStoredTicket.with("ret;\n  receive:",
                         "st.relaxed.gpu.global.u32 [%out+512], 1; ret;"
                         "receive: ld.relaxed.gpu.global.u32 %r7, [%out]; setp.eq.u32 %p1, %r7, 0;"
                         "@%p1 bra receive; mbarrier.inval.shared.b64 [%bar]; ret;"),
      FaultKind::Race, {"may be invalidated before another block's operation"});
}

TEST(exitedThreadsCountAsArrivedButAWarpArrivesOnce) {
  CHECK_EQ(kStoredTicket
               .with("st.global.u32 [%out], %r2;",
                     "barrier.cluster.arrive; barrier.cluster.wait; st.global.u32 [%out], %r2;")
               .run()[128],
           7);
  checkFault(kExchange.with("SYNC; // read", "barrier.cluster.arrive; SYNC;"),
             FaultKind::IllegalInstruction, {"a second time"});
}

TEST(aStoredTicketNeedsAnArrivalWithTheClustersScope) {
  std::vector<uint32_t> output = kStoredTicket.run();
  CHECK_EQ(output[128], 7);
  CHECK_EQ(output[384], 9);
  checkFault(kStoredTicket.without(".release.cluster"), FaultKind::Race,
             {"no release with the scope .cluster"});
}

TEST(anAsynchronousStoreCompletesOnItsMbarrier) {
  std::vector<uint32_t> output = kAsyncTicket.run();
  CHECK_EQ(output[128], 377);
  CHECK_EQ(output[384], 399);
  checkFault(kAsyncTicket.without("AWAIT(%bar, 0);"), FaultKind::Race,
             {"write by st.async", "ld.shared"});
}

TEST(remoteBytesMustBeOrderedAfterThePreviousPhase) {
  auto early = kAsyncTicket
                   .with("receive: st",
                         "receive: mbarrier.arrive.shared.b64 _, [%bar];\nAWAIT(%bar, 0);\nst")
                   .with("20;\n  AWAIT(%bar, 0);", "20;\nAWAIT(%bar, 1);");
  for (const auto& eitherOrder : {early, early.with("%p1, %rank, 0", "%p1, %rank, 1")})
    checkFault(eitherOrder, FaultKind::Race, {"a phase that does not expect them", "st.async"});
}
