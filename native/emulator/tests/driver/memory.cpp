#include <sys/mman.h>

#include <numeric>

#include "fixture.h"

using namespace fixture;

namespace {

size_t freeBytes() {
  size_t free, total;
  CHECK_OK(cuMemGetInfo(&free, &total));
  return free;
}

}  // namespace

TEST(freshMemoryIsPoisonedAndNeverReused) {
  start();
  CUdeviceptr old = allocate();
  put(old, 5, nullptr);
  CHECK_OK(cuCtxSynchronize());
  CHECK_OK(cuMemFree(old));
  CUdeviceptr fresh = allocate();
  CHECK(fresh != old);
  CHECK_EQ(fresh % 512, 256);
  CHECK_EQ(get(fresh, nullptr), kPoison);
  CHECK_EQ(*pinned(), kPoison);
  CHECK(mmap(reinterpret_cast<void*>(fresh - 256), 4096, PROT_READ,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
}

TEST(offsetsPastFourGibibytesAreDistinct) {
  start();
  CUdeviceptr base = allocate(9ull << 30), far = base + (1ull << 33);
  put(far, 5, nullptr);
  CHECK_EQ(get(far, nullptr), 5);
  CHECK_EQ(get(far + 4, nullptr), kPoison);
  CHECK_EQ(get(base, nullptr), kPoison);
}

TEST(runningOutOfMemoryIsAnOrdinaryError) {
  start();
  CUdeviceptr most = allocate(39ull << 30), more;
  CHECK_EQ(freeBytes(), 1ull << 30);
  for (size_t bytes : {size_t{2} << 30, SIZE_MAX}) {
    CHECK_EQ(cuMemAlloc(&more, bytes), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQ(cuMemAllocAsync(&more, bytes, nullptr), CUDA_ERROR_OUT_OF_MEMORY);
  }
  CHECK_OK(cuMemFree(most));
  CHECK_OK(cuMemAlloc(&more, 2ull << 30));
  CHECK_EQ(cuEmulatorCounter("allocations"), 6);
  CHECK_EQ(cuEmulatorCounter("liveAllocations"), 1);
}

TEST(aPoolKeepsMemoryUpToItsThreshold) {
  start();
  size_t all = freeBytes();
  CUmemoryPool pool = newPool(0);
  cuuint64_t threshold = 1000;
  CUdeviceptr address;
  CHECK_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  CHECK_OK(cuMemAllocFromPoolAsync(&address, 4096, pool, nullptr));
  CHECK_OK(cuMemFreeAsync(address, nullptr));
  CHECK_EQ(freeBytes(), all - 4096);
  CHECK_OK(cuCtxSynchronize());
  CHECK_EQ(freeBytes(), all - 1000);
  CHECK_OK(cuMemPoolTrimTo(pool, 0));
  CHECK_EQ(freeBytes(), all);
}

TEST(memoryInUseCountsTowardsAPoolsThreshold) {
  start();
  size_t all = freeBytes();
  CUmemoryPool pool = newPool(0);
  cuuint64_t threshold = 1000;
  CUdeviceptr kept, brief;
  CHECK_OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
  CHECK_OK(cuMemAllocFromPoolAsync(&kept, 4096, pool, nullptr));
  CHECK_OK(cuMemAllocFromPoolAsync(&brief, 512, pool, nullptr));
  CHECK_OK(cuMemFreeAsync(brief, nullptr));
  CHECK_OK(cuCtxSynchronize());
  CHECK_EQ(freeBytes(), all - 4096);
}

TEST(badCopiesAndFillsAreRefusedAtTheCall) {
  start();
  CUdeviceptr words = allocate(16), freed = allocate();
  char host[32] = {};
  CHECK_OK(cuMemFree(freed));
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_VALUE;
  CHECK_REFUSED(cuMemcpyHtoD(words + 4, host, 13), kRefused, "out of bounds",
                "13 bytes at offset 4");
  CHECK_REFUSED(cuMemcpyDtoH(host, words - 8, 4), kRefused, "8 bytes before");
  CHECK_REFUSED(cuMemcpyDtoH(host, freed, 4), kRefused, "use after free");
  CHECK_REFUSED(cuMemcpyDtoH(reinterpret_cast<void*>(words), words, 4), kRefused,
                "must be host memory");
  CHECK_REFUSED(cuMemcpyDtoH(reinterpret_cast<void*>(64), words, 4), kRefused, "not host memory");
  CHECK_REFUSED(cuMemcpyDtoD(words, addressOf(host), 4), kRefused, "only while it is pinned");
  CHECK_REFUSED(cuMemcpyDtoD(words, words + 4, 8), kRefused, "overlap");
  CHECK_REFUSED(cuMemsetD32Async(words + 2, 0, 1, nullptr), kRefused, "misaligned");
  CHECK_REFUSED(cuMemsetD32Async(words, 0, 5, nullptr), kRefused, "out of bounds");
  CHECK_REFUSED(cuMemsetD32Async(words, 0, (1ull << 62) + 1, nullptr), kRefused, "2^64");
  CHECK_OK(cuMemcpyHtoD(words + 4, host, 12));
  CHECK_OK(cuMemcpyAsync(0, 0, 0, nullptr));
}

TEST(badAllocationsAndFreesAreRefused) {
  start();
  CUdeviceptr words = allocate(16), none;
  constexpr CUresult kRefused = CUDA_ERROR_INVALID_VALUE;
  CHECK_REFUSED(cuMemAlloc(&none, 0), kRefused, "the size is 0");
  CHECK_REFUSED(cuMemAlloc(nullptr, 4), kRefused, "null");
  CHECK_REFUSED(cuMemFree(words + 4), kRefused, "first address");
  CHECK_REFUSED(cuMemFree(addressOf(pinned())), kRefused, "pinned memory", "does not free");
  CHECK_OK(cuMemFree(words));
  CHECK_REFUSED(cuMemFree(words), kRefused, "already freed");
}

TEST(rectanglesHonorPitchesAndOffsets) {
  start();
  std::vector<unsigned char> from(12), back(8);
  std::iota(from.begin(), from.end(), 0);
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcHost = from.data();
  copy.srcPitch = 4;
  copy.srcXInBytes = copy.srcY = 1;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.dstDevice = allocate(8);
  copy.dstPitch = 5;
  copy.WidthInBytes = 3;
  copy.Height = 2;
  CHECK_OK(cuMemcpy2DAsync(&copy, nullptr));
  CHECK_OK(cuMemcpyDtoH(back.data(), copy.dstDevice, 8));
  CHECK_EQ(back, std::vector<unsigned char>{5, 6, 7, 255, 255, 9, 10, 11});
  copy.dstPitch = 6;
  CHECK_REFUSED(cuMemcpy2DAsync(&copy, nullptr), CUDA_ERROR_INVALID_VALUE, "out of bounds");
  copy.dstPitch = 2;
  CHECK_REFUSED(cuMemcpy2DAsync(&copy, nullptr), CUDA_ERROR_INVALID_VALUE, "dstPitch is 2");
  copy.dstPitch = 1ull << 31;
  CHECK_REFUSED(cuMemcpy2DAsync(&copy, nullptr), CUDA_ERROR_INVALID_VALUE,
                "the limit is 2147483647");
}

TEST(pinnedMemoryFreedUnderACopyIsReported) {
  start();
  unsigned* source = pinned();
  CHECK_OK(cuMemcpyHtoDAsync(allocate(), source, 4, nullptr));
  CHECK_OK(cuMemFreeHost(source));
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "cuMemcpyHtoDAsync",
                "use after free", "pinned");
}

TEST(registeredMemoryActsAsPinnedUntilItIsUnregistered) {
  start();
  CUdeviceptr word = allocate();
  unsigned host[2] = {1, 1};
  CHECK_OK(cuMemHostRegister(host, sizeof host, CU_MEMHOSTREGISTER_READ_ONLY));
  CHECK_EQ(cuMemHostRegister(host + 1, 4, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  CHECK_REFUSED(cuMemcpyDtoH(host, word, 4), CUDA_ERROR_INVALID_VALUE, "read-only");
  CHECK_OK(cuMemcpyHtoDAsync(word, host, 4, nullptr));
  host[0] = 2;
  CHECK_EQ(get(word, nullptr), 2);
  CHECK_OK(cuMemcpyHtoDAsync(word, host, 4, nullptr));
  CHECK_OK(cuMemHostUnregister(host));
  CHECK_REFUSED(cuMemHostUnregister(host), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "not registered");
  CHECK_REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "use after free", "registered");
}

TEST(streamOrderedMemoryPassesBetweenStreamsByEvents) {
  start();
  CUstream owner = newStream(), user = newStream();
  CUdeviceptr word = allocateIn(owner);
  unsigned* result = pinned();
  order(owner, user);
  put(word, 5, user);
  CHECK_OK(cuMemcpyDtoHAsync(result, word, 4, user));
  order(user, owner);
  CHECK_OK(cuMemFreeAsync(word, owner));
  CHECK_REFUSED(cuMemsetD8Async(word, 0, 1, owner), CUDA_ERROR_INVALID_VALUE, "use after free");
  CHECK_OK(cuStreamSynchronize(owner));
  CHECK_EQ(*result, 5);
}

TEST(streamOrderedMemoryPassesBetweenStreamsByHostWaits) {
  start();
  CUstream owner = newStream(), user = newStream();
  CUdeviceptr word = allocateIn(owner);
  CHECK_OK(cuStreamSynchronize(owner));
  put(word, 5, user);
  CHECK_EQ(get(word, user), 5);
  CHECK_OK(cuMemFreeAsync(word, owner));
  CHECK_OK(cuCtxSynchronize());
}

TEST(aUseThatDoesNotWaitForTheAllocationIsReportedEvenIfItRunsAfterIt) {
  start();
  CUstream owner = newStream(), user = newStream();
  put(allocateIn(owner), 5, user);
  CHECK_OK(cuStreamSynchronize(owner));
  CHECK_REFUSED(cuStreamSynchronize(user), CUDA_ERROR_ILLEGAL_ADDRESS, "use before allocation");
}

TEST(aFreeThatDoesNotWaitForAUseIsReportedEvenIfItRunsAfterIt) {
  start();
  CUstream owner = newStream(), user = newStream();
  CUdeviceptr word = allocateIn(owner);
  order(owner, user);
  put(word, 5, user);
  CHECK_OK(cuMemFreeAsync(word, owner));
  CHECK_REFUSED(cuStreamSynchronize(user), CUDA_ERROR_ILLEGAL_ADDRESS, "use after free",
                "does not wait");
}

TEST(aFreeThatDoesNotWaitForTheAllocationIsReported) {
  start();
  CUdeviceptr word = allocateIn(newStream());
  CHECK_OK(cuMemFreeAsync(word, newStream()));
  CHECK_REPORT("free before allocation");
}

TEST(pointerQueriesTellDeviceHostAndUnknownMemoryApart) {
  start(3);
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  auto ask = [&](CUdeviceptr address) {
    int type, device;
    size_t size;
    void* pointers[] = {&type, &device, &size};
    CHECK_OK(cuPointerGetAttributes(3, asked, pointers, address));
    return std::vector<int>{type, device, static_cast<int>(size)};
  };
  CUdeviceptr words = allocate(16);
  CHECK_EQ(ask(words + 15), std::vector<int>{CU_MEMORYTYPE_DEVICE, 3, 16});
  CHECK_EQ(ask(addressOf(pinned(8))), std::vector<int>{CU_MEMORYTYPE_HOST, 3, 8});
  CHECK_EQ(ask(words + 16), std::vector<int>{0, CU_DEVICE_INVALID, 0});
  CHECK_OK(cuMemFree(words));
  CHECK_EQ(ask(words), std::vector<int>{0, CU_DEVICE_INVALID, 0});
}

TEST(theRangeAttributesGiveWhatIsReservedAndNotWhatIsMapped) {
  start();
  constexpr size_t kPart = 2 << 20;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle;
  CUdeviceptr base, mappedBase;
  CHECK_OK(cuMemAddressReserve(&base, 3 * kPart, 0, 0, 0));
  CHECK_OK(cuMemCreate(&handle, kPart, &properties, 0));
  CHECK_OK(cuMemMap(base + kPart, kPart, 0, handle, 0));
  CHECK_OK(cuMemRelease(handle));

  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_MAPPED};
  size_t size;
  unsigned mapped;
  void* pointers[] = {&size, &mapped};
  for (size_t part = 0; part < 3; ++part) {
    CHECK_OK(cuPointerGetAttributes(2, asked, pointers, base + part * kPart));
    CHECK_EQ(size, 3 * kPart);
    CHECK_EQ(mapped, part == 1);
  }
  CHECK_OK(cuMemGetAddressRange(&mappedBase, &size, base + kPart + 5));
  CHECK(mappedBase == base + kPart && size == kPart);
  CHECK_EQ(cuMemGetAddressRange(&mappedBase, &size, base), CUDA_ERROR_NOT_FOUND);

  CHECK_REFUSED(cuMemAddressFree(base, 3 * kPart), CUDA_ERROR_INVALID_VALUE, "still mapped");
  CHECK_OK(cuMemUnmap(base + kPart, kPart));
  CHECK_OK(cuMemAddressFree(base, 3 * kPart));
}
