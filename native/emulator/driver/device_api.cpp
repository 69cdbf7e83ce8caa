// cuInit, and what a program can ask about a device.
#include <cstdio>
#include <cstring>

#include "api_call.h"

using namespace emulator;

namespace {

int attributeOf(int device, CUdevice_attribute attribute) {
  const Chip& chip = machine().chip;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return chip.architecture / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return chip.architecture % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return chip.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return kMaxThreadsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kMaxBlockZ;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return kMaxGridX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kMaxGridYZ;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return chip.threadsPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return chip.blocksPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return kRegistersPerSm;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kSharedBytesWithoutOptIn;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return chip.sharedBytesWithOptIn();
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return chip.sharedBytesPerSm;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return kReservedSharedBytes;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return kMaxPitch;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return chip.l2Bytes;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return chip.clockKhz;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return chip.memoryClockKhz;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return chip.memoryBusBits;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
      return 2;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return 1 + device;
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_ECC_ENABLED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
      return 1;
    default:
      // A program may ask for an attribute of a newer driver. Features that are not emulated read
      // as absent.
      if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        throw Failure{CUDA_ERROR_INVALID_VALUE};
      return 0;
  }
}

template <typename Body>
CUresult deviceApi(const char* name, CUdevice device, Body body) {
  return api(name, [&] {
    requireDevice(device);
    body();
  });
}

}  // namespace

CUresult cuInit(unsigned flags) {
  return guarded(__func__, [&] {
    requireFlags(flags, 0);
    startMachine();
  });
}

CUresult cuDeviceGetCount(int* count) {
  return api(__func__, [&] { pointee(count) = machine().devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return api(__func__, [&] {
    if (ordinal < 0 || ordinal >= machine().devices) throw Failure{CUDA_ERROR_INVALID_DEVICE};
    pointee(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice device) {
  return deviceApi(__func__, device, [&] {
    require(capacity > 0, "len is ", capacity, ", but must be positive");
    std::snprintf(&pointee(name), capacity, "ulysses4j sm_%d emulator",
                  machine().chip.architecture);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return deviceApi(__func__, device, [&] { pointee(value) = attributeOf(device, attribute); });
}

CUresult cuDeviceTotalMem_v2(size_t* bytes, CUdevice device) {
  return deviceApi(__func__, device, [&] { pointee(bytes) = machine().chip.memoryBytes; });
}

// A device has the same UUID in every process, as a real device does.
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return deviceApi(__func__, device, [&] {
    std::memcpy(pointee(uuid).bytes, "ulysses4j-emul-", sizeof uuid->bytes);
    uuid->bytes[sizeof uuid->bytes - 1] = static_cast<char>(device);
  });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
  return deviceApi(__func__, device, [&] {
    requireDevice(peer);
    pointee(can) = device != peer;
  });
}
