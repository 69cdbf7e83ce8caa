// What the NCCL and cuBLAS stand-ins share: error returns, handle tables and checks of buffers.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "extension.h"
#include "text.h"

#define EMULATOR_LIBRARY_API extern "C" __attribute__((visibility("default")))

namespace emulator::library {

/// Thrown to end an API call with `status`. The reason is reported, unless it is empty.
struct Refusal {
  int status;
  std::string reason;
};

template <typename... Parts>
[[noreturn]] void refuse(int status, const Parts&... reason) {
  throw Refusal{status, text(reason...)};
}

/// Ends the call with `status` unless the range is aligned to `elementSize` and work in the context
/// of `place` may access it.
inline void requireArray(int status, extension::Place place, const char* name, const void* address,
                         size_t bytes, size_t elementSize) {
  if (bytes == 0) return;
  if (address == nullptr) refuse(status, name, " is NULL");
  if (reinterpret_cast<uintptr_t>(address) % elementSize != 0) {
    refuse(status, name, " ", address, " is misaligned: it must be a multiple of ", elementSize);
  }
  std::string fault = extension::checkRange(place.context, address, bytes);
  if (!fault.empty()) refuse(status, name, ": ", fault);
}

inline bool overlap(const void* a, size_t aBytes, const void* b, size_t bBytes) {
  auto aStart = reinterpret_cast<uintptr_t>(a);
  auto bStart = reinterpret_cast<uintptr_t>(b);
  return aBytes > 0 && bBytes > 0 && aStart < bStart + bBytes && bStart < aStart + aBytes;
}

/// Maps handles to the live objects of one kind. A handle is a number that is never reused or
/// dereferenced, so a stale handle is always recognized. The caller must hold a lock.
template <typename Handle, typename Object>
class HandleTable {
 public:
  /// Handles count up from `base`, which differs for each kind of object. A call with a bad handle
  /// ends with `status`.
  HandleTable(const char* kind, uintptr_t base, int status)
      : kind_(kind), base_(base), next_(base), status_(status) {}

  Handle add(std::shared_ptr<Object> object) {
    auto handle = reinterpret_cast<Handle>(next_);
    next_ += kStep;
    leakGuards_.emplace(
        handle, extension::trackHandle(object->place.context, text("the ", kind_, " ", handle)));
    live_.emplace(handle, std::move(object));
    return handle;
  }

  std::shared_ptr<Object> get(Handle handle) const {
    if (auto found = live_.find(handle); found != live_.end()) return found->second;
    if (handle == nullptr) refuse(status_, "the ", kind_, " is NULL");
    auto value = reinterpret_cast<uintptr_t>(handle);
    if (value >= base_ && value < next_ && value % kStep == 0) {
      refuse(status_, "use after destroy of the ", kind_, " ", handle);
    }
    refuse(status_, handle, " is not a known ", kind_);
  }

  void remove(Handle handle) {
    live_.erase(handle);
    leakGuards_.erase(handle);
  }

  const std::map<Handle, std::shared_ptr<Object>>& live() const { return live_; }

 private:
  static constexpr uintptr_t kStep = 64;

  const char* kind_;
  uintptr_t base_;
  uintptr_t next_;
  int status_;
  std::map<Handle, std::shared_ptr<Object>> live_;
  std::map<Handle, std::shared_ptr<void>> leakGuards_;
};

}  // namespace emulator::library
