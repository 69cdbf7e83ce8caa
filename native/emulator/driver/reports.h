// How the driver reports faults and fails API calls, and the counters that tests read.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

#include "extension.h"
#include "text.h"

extern "C" size_t cuEmulatorTakeReports(char* buffer, size_t capacity);
extern "C" long long cuEmulatorCounter(const char* name);

namespace emulator {

using extension::report;

/// The process-wide instance of T. It is never destroyed, because threads may still run during
/// exit.
template <typename T>
T& global() {
  static T* const instance = new T();
  return *instance;
}

std::string hex(uint64_t value);
inline std::string hex(const void* value) { return hex(reinterpret_cast<uint64_t>(value)); }

/// Thrown to end an API call with `result`. A failure with a message is misuse, and is reported.
/// One without a message is an error that a correct program may get, such as out of memory.
struct Failure {
  CUresult result;
  std::string message = "";
};

template <typename... Parts>
[[noreturn]] void misuse(CUresult result, const Parts&... parts) {
  throw Failure{result, text(parts...)};
}

template <typename... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) misuse(CUDA_ERROR_INVALID_VALUE, parts...);
}

/// Dereferences a pointer argument, and fails the call if it is null.
template <typename T>
T& pointee(T* pointer, const char* name = "the result pointer") {
  require(pointer != nullptr, name, " is null");
  return *pointer;
}

void requireFlags(unsigned flags, unsigned allowed);

void addToCounter(const std::string& name, long long amount = 1);

/// The value of the counter with this name, or -1 if there is no such counter.
long long counterValue(const std::string& name);

}  // namespace emulator
