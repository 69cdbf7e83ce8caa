#include <dlfcn.h>

#include "fixture.h"

using namespace fixture;

namespace {

CUcontext createContext(int device) {
  // Looked up by name, because older headers do not declare this version.
  auto create = reinterpret_cast<CUresult (*)(CUcontext*, void*, unsigned, CUdevice)>(
      dlsym(RTLD_DEFAULT, "cuCtxCreate_v4"));
  CUcontext context;
  CHECK_OK(create(&context, nullptr, 0, device));
  return context;
}

CUcontext current() {
  CUcontext context;
  CHECK_OK(cuCtxGetCurrent(&context));
  return context;
}

int attribute(CUdevice_attribute which) {
  int value;
  CHECK_OK(cuDeviceGetAttribute(&value, which, 0));
  return value;
}

}  // namespace

TEST(onlyVersionsAndErrorNamesWorkBeforeInit) {
  int number;
  const char* name;
  CHECK_REFUSED(cuDeviceGetCount(&number), CUDA_ERROR_NOT_INITIALIZED, "cuDeviceGetCount",
                "cuInit");
  CHECK_OK(cuDriverGetVersion(&number));
  CHECK(number >= 13000);
  CHECK_OK(cuGetErrorName(CUDA_ERROR_NOT_READY, &name));
  CHECK_EQ(std::string(name), "CUDA_ERROR_NOT_READY");
  CHECK_EQ(cuGetErrorString(static_cast<CUresult>(998), &name), CUDA_ERROR_INVALID_VALUE);
  CHECK(name == nullptr);
}

TEST(badSettingsFailInitAndNameTheChoices) {
  setenv("CUDA_EMULATOR_ARCH", "sm_70", 1);
  CHECK_REFUSED(cuInit(0), CUDA_ERROR_INVALID_VALUE, "CUDA_EMULATOR_ARCH", "sm_70",
                "sm_80, sm_86, sm_89, sm_90");
  setenv("CUDA_EMULATOR_ARCH", "sm_80", 1);
  for (const char* bad : {"0", "9", "2x", "-1", "99999999999"}) {
    setenv("CUDA_EMULATOR_DEVICES", bad, 1);
    CHECK_REFUSED(cuInit(0), CUDA_ERROR_INVALID_VALUE, "CUDA_EMULATOR_DEVICES", bad, "1 to 8");
  }
}

TEST(theDefaultIsOneDeviceOfTheNewestArchitecture) {
  unsetenv("CUDA_EMULATOR_ARCH");
  unsetenv("CUDA_EMULATOR_DEVICES");
  start();
  CUdevice device;
  char name[64];
  CHECK_EQ(cuDeviceGet(&device, 1), CUDA_ERROR_INVALID_DEVICE);
  CHECK_OK(cuDeviceGetName(name, sizeof name, 0));
  CHECK_CONTAINS(name, "emulator", "sm_90");
  CHECK_EQ(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), 9);
  CHECK_EQ(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN), 227 << 10);
}

TEST(eachThreadNeedsItsOwnCurrentContext) {
  CUcontext context = start();
  CUstream stream = newStream();
  std::thread([&] {
    CHECK_REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_CONTEXT, "no current context");
    CUcontext retained;
    CHECK_OK(cuDevicePrimaryCtxRetain(&retained, 0));
    CHECK(retained == context && current() == nullptr);
    CHECK_OK(cuCtxSetCurrent(context));
    CHECK_OK(cuStreamSynchronize(stream));
  }).join();
}

TEST(contextsStack) {
  CUcontext primary = start(), own = createContext(2), popped;
  CHECK(current() == own);
  CHECK_OK(cuCtxPushCurrent(primary));
  CHECK_OK(cuCtxPopCurrent(&popped));
  CHECK(popped == primary && current() == own);
  CHECK_OK(cuCtxDestroy(own));
  CHECK(current() == primary);
  CHECK_OK(cuCtxSetCurrent(nullptr));
  CHECK_REFUSED(cuCtxPopCurrent(&popped), CUDA_ERROR_INVALID_CONTEXT, "no current context");
}

TEST(staleHandlesAreRefused) {
  start();
  CUstream stream = newStream();
  CUevent event = record(stream);
  CUmemoryPool pool = newPool(0);
  CUcontext own = createContext(0);
  CHECK_OK(cuCtxDestroy(own));
  CHECK_OK(cuStreamDestroy(stream));
  CHECK_OK(cuEventDestroy(event));
  CHECK_OK(cuMemPoolDestroy(pool));
  CHECK_REFUSED(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE, "not a live stream");
  CHECK_REFUSED(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE, "not a live event");
  CHECK_REFUSED(cuEventQuery(reinterpret_cast<CUevent>(newStream())), CUDA_ERROR_INVALID_HANDLE,
                "not a live event");
  CHECK_REFUSED(cuMemPoolTrimTo(pool, 0), CUDA_ERROR_INVALID_HANDLE, "not a live memory pool");
  CHECK_REFUSED(cuCtxSetCurrent(own), CUDA_ERROR_INVALID_CONTEXT, "not a live context");
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_REPORT("leak");
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED, "destroyed");
  CHECK_REFUSED(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT, "not retained");
}

TEST(theLastReleaseReportsEveryLeak) {
  start();
  CUcontext context = start();
  allocate(24);
  pinned(40);
  allocateIn(nullptr, 56);
  record(newStream());
  loadKernels();
  newPool(0);
  auto handle = extension::trackHandle(context, "a cuBLAS handle");
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_EQ(test::takeReports(), "");
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_REPORT("leak", "24 bytes", "40 bytes", "56 bytes", "the stream", "the event", "the module",
               "the memory pool", "a cuBLAS handle");
  handle = nullptr;
  for (const char* name : {"liveAllocations", "liveStreams", "liveEvents", "liveModules",
                           "liveContexts", "liveHandles"}) {
    CHECK_EQ(cuEmulatorCounter(name), 0);
  }
}

TEST(aTidyContextLeaksNothingAndFinishesItsWork) {
  start();
  unsigned* result = pinned();
  CUcontext own = createContext(0);
  CUstream stream = newStream();
  CUdeviceptr word = allocateIn(stream);
  put(word, 5, stream);
  CHECK_OK(cuMemcpyDtoHAsync(result, word, 4, stream));
  CHECK_OK(cuMemFreeAsync(word, stream));
  CHECK_OK(cuStreamDestroy(stream));
  CHECK_OK(cuCtxDestroy(own));
  CHECK_EQ(*result, 5);
}

TEST(aFaultSticksToItsContextUntilThatIsReleased) {
  CUcontext bystander = start(1);
  start(0);
  CUdeviceptr word = allocate();
  put(word, 5, nullptr);
  CHECK_OK(cuMemFree(word));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "use after free");
  CHECK_EQ(cuMemAlloc(&word, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_EQ(cuStreamQuery(nullptr), CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_OK(cuCtxSetCurrent(bystander));
  allocate();
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  start(0);
  CHECK_EQ(get(allocate(), nullptr), kPoison);
}

TEST(threadsShareADeviceSafely) {
  start();
  std::vector<std::thread> threads;
  for (unsigned rank = 0; rank < 8; ++rank) {
    threads.emplace_back([rank] {
      start(rank % 2);
      CUstream stream = newStream();
      for (unsigned i = 0; i < 100; ++i) {
        CUdeviceptr word = allocateIn(stream);
        put(word, rank * 100 + i, stream);
        CHECK_EQ(get(word, stream), rank * 100 + i);
        CHECK_OK(cuMemFreeAsync(word, stream));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}
