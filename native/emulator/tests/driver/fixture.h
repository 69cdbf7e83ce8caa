// Short forms of the driver calls that must succeed, for the driver stand-in's tests.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "extension.h"
#include "tests/harness.h"

namespace fixture {

namespace extension = emulator::extension;

constexpr unsigned kPoison = 0xFFFFFFFF;

/// Makes the device's primary context current.
inline CUcontext start(int device = 0) {
  CUcontext context;
  CHECK_OK(cuInit(0));
  CHECK_OK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK_OK(cuCtxSetCurrent(context));
  return context;
}

inline CUstream newStream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream;
  CHECK_OK(cuStreamCreate(&stream, flags));
  return stream;
}

inline CUevent record(CUstream stream) {
  CUevent event;
  CHECK_OK(cuEventCreate(&event, 0));
  CHECK_OK(cuEventRecord(event, stream));
  return event;
}

inline void order(CUstream first, CUstream second) {
  CHECK_OK(cuStreamWaitEvent(second, record(first), 0));
}

inline CUdeviceptr allocate(size_t bytes = 4) {
  CUdeviceptr address;
  CHECK_OK(cuMemAlloc(&address, bytes));
  return address;
}

inline CUdeviceptr allocateIn(CUstream stream, size_t bytes = 4) {
  CUdeviceptr address;
  CHECK_OK(cuMemAllocAsync(&address, bytes, stream));
  return address;
}

inline unsigned* pinned(size_t bytes = 4) {
  void* address;
  CHECK_OK(cuMemHostAlloc(&address, bytes, 0));
  return static_cast<unsigned*>(address);
}

inline CUdeviceptr addressOf(const void* host) { return reinterpret_cast<CUdeviceptr>(host); }

inline CUmemoryPool newPool(int device) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  CUmemoryPool pool;
  CHECK_OK(cuMemPoolCreate(&pool, &properties));
  return pool;
}

inline void put(CUdeviceptr address, unsigned value, CUstream stream) {
  CHECK_OK(cuMemsetD32Async(address, value, 1, stream));
}

/// Reads a word after the stream's queued work, which makes that work run.
inline unsigned get(CUdeviceptr address, CUstream stream) {
  unsigned value = 0;
  CHECK_OK(cuMemcpyDtoHAsync(&value, address, sizeof value, stream));
  return value;
}

inline CUmodule loadKernels() {
  CUmodule module;
  CHECK_OK(cuModuleLoadData(&module, test::fatbin("driver_kernels").data()));
  return module;
}

inline CUfunction kernel(const char* name, CUmodule module = loadKernels()) {
  CUfunction function;
  CHECK_OK(cuModuleGetFunction(&function, module, name));
  return function;
}

template <typename... Values>
CUresult launch(CUfunction function, unsigned threads, CUstream stream, Values... values) {
  void* pointers[] = {&values..., nullptr};
  return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, stream, pointers, nullptr);
}

template <typename Condition>
void spinUntil(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace fixture
