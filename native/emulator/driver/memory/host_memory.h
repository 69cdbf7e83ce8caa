// The host memory behind allocations. Nothing here needs the driver's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace emulator {

/// Page-aligned memory that reads as 0xFF, a NaN in every float type. A large block takes real
/// memory only where it is written. Throws std::bad_alloc.
std::shared_ptr<std::byte> poisonedMemory(uint64_t bytes);

/// Whether every page of the range is mapped in this process.
bool isMapped(uint64_t address, uint64_t bytes);

inline bool isMapped(const void* address, uint64_t bytes) {
  return isMapped(reinterpret_cast<uint64_t>(address), bytes);
}

inline uint64_t roundUp(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace emulator
