// A device for the tests of the NCCL and cuBLAS stand-ins.
#pragma once

#include <cuda.h>

#include <vector>

#include "harness.h"

namespace test {

/// A context with a stream. Every method makes the context current, and leaves it current.
class LibraryGpu {
 public:
  explicit LibraryGpu(int device) {
    CHECK_OK(cuInit(0));
    CHECK_OK(cuDevicePrimaryCtxRetain(&context, device));
    stream = newStream();
  }

  void use() const { CHECK_OK(cuCtxSetCurrent(context)); }

  CUstream newStream() const {
    use();
    CUstream created;
    CHECK_OK(cuStreamCreate(&created, CU_STREAM_NON_BLOCKING));
    return created;
  }

  /// Stream-ordered, because cuMemAlloc would wait for the NCCL work of other ranks.
  template <typename T>
  T* upload(const std::vector<T>& values) const {
    use();
    CUdeviceptr address;
    CHECK_OK(cuMemAllocAsync(&address, values.size() * sizeof(T), stream));
    CHECK_OK(cuMemcpyHtoDAsync(address, values.data(), values.size() * sizeof(T), stream));
    synchronize();
    return reinterpret_cast<T*>(address);
  }

  template <typename T>
  std::vector<T> download(const T* address, size_t count, CUstream on = nullptr) const {
    use();
    std::vector<T> values(count);
    CHECK_OK(cuMemcpyDtoHAsync(values.data(), reinterpret_cast<CUdeviceptr>(address),
                               count * sizeof(T), on ? on : stream));
    CHECK_OK(cuStreamSynchronize(on ? on : stream));
    return values;
  }

  void free(const void* address, CUstream on = nullptr) const {
    use();
    CHECK_OK(cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(address), on ? on : stream));
  }

  void synchronize() const {
    use();
    CHECK_OK(cuStreamSynchronize(stream));
  }

  CUcontext context;
  CUstream stream;
};

}  // namespace test
