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

constexpr int kMaxDevices = 8;
constexpr int kMaxInterleavedBlocks = 64;
constexpr int kWarpSize = 32;
constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kMaxBlockZ = 64;
constexpr int kMaxGridX = INT32_MAX;
constexpr int kMaxGridYZ = 65535;
constexpr int kMaxPitch = INT32_MAX;
constexpr int kRegistersPerSm = 65536;
constexpr int kSharedBytesWithoutOptIn = 48 << 10;
constexpr int kReservedSharedBytes = 1 << 10;

struct Chip {
  int architecture;
  int multiprocessors;
  int threadsPerSm;
  int blocksPerSm;
  int sharedBytesPerSm;
  int l2Bytes;
  int clockKhz;
  int memoryClockKhz;
  int memoryBusBits;
  uint64_t memoryBytes;

  int sharedBytesWithOptIn() const { return sharedBytesPerSm - kReservedSharedBytes; }
};

struct Machine {
  Chip chip;
  int devices;
  int interleavedBlocks;
  std::chrono::milliseconds deadlockTimeout;
};

/// Reads the environment variables, unless an earlier call has succeeded.
void startMachine();

/// Fails the API call if cuInit has not succeeded.
const Machine& machine();

void requireDevice(int device);

}  // namespace emulator
