#include "fixture.h"

using namespace fixture;

namespace {

std::string ptxWith(const std::string& target, const std::string& rest,
                    const std::string& version = "8.1") {
  return ".version " + version + "\n.target " + target + "\n.address_size 64\n" + rest;
}

CUresult load(const std::string& image) {
  CUmodule module;
  return cuModuleLoadData(&module, image.c_str());
}

CUresult launchShape(CUfunction function, std::vector<unsigned> size, unsigned sharedBytes = 0) {
  CUdeviceptr to = allocate(4096);
  unsigned value = 1;
  void* pointers[] = {&to, &value};
  return cuLaunchKernel(function, size[0], size[1], size[2], size[3], size[4], size[5], sharedBytes,
                        nullptr, pointers, nullptr);
}

}  // namespace

TEST(kernelsRunFromAFatbinAndReachHostMemory) {
  start();
  CUstream stream = newStream();
  CUdeviceptr word = allocate();
  unsigned *result = pinned(), registered = 0;
  CHECK_OK(cuMemHostRegister(&registered, 4, 0));
  CUfunction store = kernel("store"), increment = kernel("increment");
  CHECK_OK(launch(store, 1, stream, &registered, 5u));
  CHECK_OK(launch(increment, 1, stream, word, &registered));
  CHECK_OK(launch(increment, 1, stream, result, word));
  CHECK_EQ(*result, kPoison);
  CHECK_OK(cuStreamSynchronize(stream));
  CHECK_EQ(*result, 7);
  CHECK_EQ(cuEmulatorCounter("launches"), 3);
  CHECK_EQ(cuEmulatorCounter("launches:increment"), 2);
  CHECK_EQ(cuEmulatorCounter("launches:other"), 0);
}

TEST(aGridMustBeMadeOfWholeClusters) {
  setenv("CUDA_EMULATOR_ARCH", "sm_90", 1);
  start();
  auto launchWith = [](const std::string& directives, unsigned blocks) {
    CUmodule module;
    std::string text = ptxWith("sm_90", ".visible .entry paired() " + directives + " { ret; }");
    CHECK_OK(cuModuleLoadData(&module, text.c_str()));
    return launchShape(kernel("paired", module), {blocks, 1, 1, 32, 1, 1});
  };
  CHECK_OK(launchWith(".explicitcluster .reqnctapercluster 2, 1, 1", 4));
  CHECK_OK(cuCtxSynchronize());
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_CLUSTER_SIZE;
  CHECK_REFUSED(launchWith(".reqnctapercluster 2", 3), kRefused, "a multiple of the cluster");
  CHECK_REFUSED(launchWith(".reqnctapercluster 16", 16), kRefused, "1 to 8 blocks");
  CHECK_REFUSED(launchWith(".explicitcluster", 2), kRefused, "no .reqnctapercluster");
}

TEST(theOccupancyOfClustersFollowsFromThatOfBlocks) {
  setenv("CUDA_EMULATOR_ARCH", "sm_90", 1);
  start();
  CUmodule module;
  std::string text = ptxWith("sm_90", ".visible .entry paired() .reqnctapercluster 2 { ret; }");
  CHECK_OK(cuModuleLoadData(&module, text.c_str()));
  CUfunction paired = kernel("paired", module);
  CHECK_OK(cuFuncSetAttribute(paired, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 200 << 10));
  CUlaunchConfig config{2, 1, 1, 384, 1, 1, 200 << 10, nullptr, nullptr, 0};
  int clusters = 0;
  CHECK_OK(cuOccupancyMaxActiveClusters(&clusters, paired, &config));
  CHECK_EQ(clusters, 66);
  CHECK_REFUSED(cuOccupancyMaxActiveClusters(&clusters, kernel("store"), &config),
                CUDA_ERROR_INVALID_CLUSTER_SIZE, "no .reqnctapercluster");
  config.blockDimY = 0;
  CHECK_REFUSED(cuOccupancyMaxActiveClusters(&clusters, paired, &config), CUDA_ERROR_INVALID_VALUE,
                "the block has 0 threads");
}

TEST(aVariableMakesBlocksInterleave) {
  setenv("CUDA_EMULATOR_INTERLEAVE", "65", 1);
  CHECK_REFUSED(cuInit(0), CUDA_ERROR_INVALID_VALUE, "CUDA_EMULATOR_INTERLEAVE", "1 to 64");
  setenv("CUDA_EMULATOR_INTERLEAVE", "3", 1);
  start();
  unsigned* words = pinned(4 * 7);
  std::fill_n(words, 7, 0);
  void* pointers[] = {&words};
  CHECK_OK(cuLaunchKernel(kernel("list_tickets"), 5, 1, 1, 1, 1, 1, 0, nullptr, pointers, nullptr));
  CHECK_OK(cuCtxSynchronize());
  CHECK_EQ(std::vector(words + 2, words + 7), std::vector<unsigned>{2, 1, 0, 4, 3});
}

TEST(eachLoadHasItsOwnVariables) {
  start();
  CUdeviceptr word = allocate();
  CUfunction first = kernel("take_ticket"), second = kernel("take_ticket");
  for (auto [function, ticket] : {std::pair(first, 7), std::pair(first, 8), std::pair(second, 7)}) {
    CHECK_OK(launch(function, 1, nullptr, word));
    CHECK_EQ(get(word, nullptr), ticket);
  }
}

TEST(bankConflictsAreCountedForEachKernel) {
  start();
  for (auto [stride, conflicts] : {std::pair(1u, 0), std::pair(32u, 2 * 31)}) {
    CHECK_OK(launch(kernel("strided"), 32, nullptr, allocate(128), stride));
    CHECK_OK(cuCtxSynchronize());
    CHECK_EQ(cuEmulatorCounter("bankConflicts:strided"), conflicts);
  }
}

TEST(anAccessPastTheEndNamesTheKernelAndTheLine) {
  start();
  CUdeviceptr words = allocate(16);
  allocate(16);
  CHECK_OK(launch(kernel("store"), 4, nullptr, words, 5u));
  CHECK_OK(cuCtxSynchronize());
  CHECK_OK(launch(kernel("store"), 5, nullptr, words, 5u));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "store", "line", "st.global",
                "past the end");
}

TEST(aMisalignedAccessIsReported) {
  start();
  CHECK_OK(launch(kernel("store"), 1, nullptr, allocate(16) + 2, 5u));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_MISALIGNED_ADDRESS, "store", "st.global");
}

TEST(memoryFreedUnderAKernelIsReported) {
  start();
  CUdeviceptr word = allocate();
  CHECK_OK(launch(kernel("store"), 1, nullptr, word, 5u));
  CHECK_OK(cuMemFree(word));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "store", "st.global",
                "use after free");
}

TEST(aKernelCannotReachPageableMemory) {
  start();
  unsigned pageable = 0;
  CHECK_OK(launch(kernel("store"), 1, nullptr, &pageable, 5u));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "only while it is pinned");
  CHECK_EQ(pageable, 0);
}

TEST(anotherDevicesMemoryNeedsPeerAccess) {
  CUcontext owner = start(0);
  CUdeviceptr word = allocate();
  start(1);
  CHECK_OK(cuCtxEnablePeerAccess(owner, 0));
  CHECK_OK(launch(kernel("store"), 1, nullptr, word, 5u));
  CHECK_EQ(get(word, nullptr), 5);
  start(2);
  CHECK_OK(launch(kernel("store"), 1, nullptr, word, 6u));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "device 2 has no access");
}

TEST(anotherDevicesPoolNeedsAGrant) {
  start(0);
  CUmemoryPool pool = newPool(0);
  CUdeviceptr word;
  CHECK_OK(cuMemAllocFromPoolAsync(&word, 4, pool, nullptr));
  CHECK_OK(cuCtxSynchronize());
  CUmemAccessDesc grant{{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK_OK(cuMemPoolSetAccess(pool, &grant, 1));
  start(1);
  CHECK_OK(launch(kernel("store"), 1, nullptr, word, 5u));
  CHECK_EQ(get(word, nullptr), 5);
  start(2);
  CHECK_OK(launch(kernel("store"), 1, nullptr, word, 6u));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "cuMemPoolSetAccess");
}

TEST(aLaunchNeedsLiveHandlesOfTheCurrentContext) {
  start(0);
  CUfunction foreign = kernel("bounded");
  CUstream foreignStream = newStream();
  start(1);
  CUmodule module = loadKernels();
  CUfunction own = kernel("store", module);
  CUdeviceptr word = allocate();
  CHECK_REFUSED(launch(foreign, 1, nullptr), CUDA_ERROR_INVALID_HANDLE, "the function belongs");
  CHECK_REFUSED(launch(own, 1, foreignStream, word, 5u), CUDA_ERROR_INVALID_HANDLE,
                "the stream belongs");
  CHECK_OK(launch(own, 1, nullptr, word, 5u));
  CHECK_EQ(cuModuleGetFunction(&foreign, module, "absent"), CUDA_ERROR_NOT_FOUND);
  CHECK_OK(cuModuleUnload(module));
  CHECK_REFUSED(launch(own, 1, nullptr, word, 6u), CUDA_ERROR_INVALID_HANDLE,
                "not a live function");
  CHECK_EQ(get(word, nullptr), 5);
}

TEST(gridsAndBlocksAreLimited) {
  start();
  CUfunction store = kernel("store");
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_VALUE;
  CHECK_REFUSED(launchShape(store, {0, 1, 1, 1, 1, 1}), kRefused, "the grid is (0, 1, 1)");
  CHECK_REFUSED(launchShape(store, {1u << 31, 1, 1, 1, 1, 1}), kRefused, "2147483647");
  CHECK_REFUSED(launchShape(store, {1, 65536, 1, 1, 1, 1}), kRefused, "65535");
  CHECK_REFUSED(launchShape(store, {1, 1, 1, 1, 1, 65}), kRefused, "the block is (1, 1, 65)");
  CHECK_REFUSED(launchShape(store, {1, 1, 1, 33, 32, 1}), kRefused, "1056 threads");
  CHECK_REFUSED(launch(kernel("bounded"), 65, nullptr), kRefused, "the limit is 64");
  CHECK_OK(launchShape(store, {1, 1, 1, 1024, 1, 1}));
  CHECK_OK(cuCtxSynchronize());
}

TEST(largeSharedMemoryNeedsAnOptInWithinTheArchitecturesLimit) {
  setenv("CUDA_EMULATOR_ARCH", "sm_86", 1);
  start();
  CUfunction strided = kernel("strided");  // with 4 KiB of static shared memory
  constexpr auto kOptIn = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  std::vector<unsigned> one(6, 1);
  int blocks;
  CHECK_OK(launchShape(strided, one, 44 << 10));
  CHECK_REFUSED(launchShape(strided, one, (44 << 10) + 1), CUDA_ERROR_INVALID_VALUE,
                "cuFuncSetAttribute");
  CHECK_REFUSED(cuFuncSetAttribute(strided, kOptIn, (95 << 10) + 1), CUDA_ERROR_INVALID_VALUE,
                "sm_86");
  CHECK_OK(cuFuncSetAttribute(strided, kOptIn, 95 << 10));
  CHECK_OK(launchShape(strided, one, 95 << 10));
  CHECK_OK(cuCtxSynchronize());
  CHECK_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, strided, 128, 28 << 10));
  CHECK_EQ(blocks, 3);
  CHECK_OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, strided, 256, 0));
  CHECK_EQ(blocks, 6);
}

TEST(parametersComeAsKernelParamsOrAsOneBuffer) {
  start();
  CUfunction store = kernel("store");
  struct {
    CUdeviceptr to;
    unsigned value;
  } packed{allocate(), 5};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  void* valuesInPlaceOfPointers[] = {reinterpret_cast<void*>(packed.to), &packed.value};
  auto launchWith = [&](void** pointers, void** more) {
    return cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, pointers, more);
  };
  CHECK_OK(launchWith(nullptr, extra));
  packed.value = 6;
  CHECK_EQ(get(packed.to, nullptr), 5);
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_VALUE;
  CHECK_REFUSED(launchWith(valuesInPlaceOfPointers, extra), kRefused, "not both");
  CHECK_REFUSED(launchWith(valuesInPlaceOfPointers, nullptr), kRefused, "kernelParams[0]");
  CHECK_REFUSED(launchWith(nullptr, nullptr), kRefused, "has parameters");
  size = 8;
  CHECK_REFUSED(launchWith(nullptr, extra), kRefused, "12 bytes of parameters");
}

TEST(imagesThatCannotRunAreRefused) {
  start();
  auto withParameterBytes = [](const std::string& bytes) {
    return ptxWith("sm_80", ".entry k(.param .b8 p[" + bytes + "]) { ret; }");
  };
  CHECK_OK(load(withParameterBytes("32764")));
  CHECK_REFUSED(load(withParameterBytes("32765")), CUDA_ERROR_INVALID_PTX, "32764");
  CHECK_EQ(load(ptxWith("sm_86", "")), CUDA_ERROR_NO_BINARY_FOR_GPU);
  CHECK_REFUSED(load(ptxWith("sm_80", "", "20.0")), CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "20.0");
  CHECK_REFUSED(load("hello"), CUDA_ERROR_INVALID_IMAGE, "neither");
  CHECK_REFUSED(load("\177ELF"), CUDA_ERROR_NO_BINARY_FOR_GPU, "cubin", "--no-compress");
  std::string damaged = test::fatbin("driver_kernels");
  damaged[30] = 1;  // in the first entry's payload size
  CHECK_REFUSED(load(damaged), CUDA_ERROR_INVALID_IMAGE, "damaged");
}

TEST(anUnknownInstructionIsReportedAndLogged) {
  start();
  char log[256];
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log, reinterpret_cast<void*>(sizeof log)};
  CUmodule module;
  std::string source = ptxWith("sm_80", ".entry k() {\nfrobnicate;\n}");
  CHECK_REFUSED(cuModuleLoadDataEx(&module, source.c_str(), 2, options, values),
                CUDA_ERROR_INVALID_PTX, "frobnicate");
  CHECK_CONTAINS(log, "line 5", "frobnicate");
}
