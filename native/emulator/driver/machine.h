// The emulated machine, as the CUDA_EMULATOR_* variables describe it.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace emulator {

// Never older than the toolkit that compiles the kernels.
constexpr int kDriverVersion = std::max(CUDA_VERSION, 13000);
constexpr int kNewestPtxVersion = 90 + kDriverVersion % 1000 / 10;

constexpr int kMostDevices = 8;
constexpr int kWarpSize = 32;
constexpr int kMostThreadsInBlock = 1024;
constexpr int kMostBlockZ = 64;
constexpr int kMostGridX = INT32_MAX;
constexpr int kMostGridYZ = 65535;
constexpr int kMostPitch = INT32_MAX;
constexpr int kRegistersInSm = 65536;
constexpr int kSharedBytesWithoutOptIn = 48 << 10;
constexpr int kReservedSharedBytes = 1 << 10;

struct Chip {
  int architecture;
  int multiprocessors;
  int threadsInSm;
  int blocksInSm;
  int sharedBytesInSm;
  int l2Bytes;
  int clockKhz;
  int memoryClockKhz;
  int memoryBusBits;
  uint64_t memoryBytes;

  int sharedBytesWithOptIn() const { return sharedBytesInSm - kReservedSharedBytes; }
};

struct Machine {
  Chip chip;
  int devices;
  std::chrono::milliseconds deadlockTimeout;
};

/// Reads the environment, unless that has succeeded before.
void startMachine();

/// Fails the call before cuInit.
const Machine& machine();

void requireDevice(int device);

}  // namespace emulator
