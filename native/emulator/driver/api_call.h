// The wrapper around every API call (locking, and turning exceptions into a CUresult), and the
// registry of handles.
//
// One lock guards all of the driver's state. An API call holds it except while it waits, and queued
// work runs without it. Every internal function of the driver needs the lock held, unless its
// comment says otherwise.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "machine.h"
#include "reports.h"

namespace emulator {

struct DriverLock : std::mutex {};

using Lock = std::lock_guard<std::mutex>;

/// Releases the driver's lock for the lifetime of this object.
class Unlocked {
 public:
  Unlocked() { global<DriverLock>().unlock(); }
  ~Unlocked() { global<DriverLock>().lock(); }
  Unlocked(const Unlocked&) = delete;
};

/// The name of the API function that this thread is in.
inline thread_local const char* currentCall = "";

/// Takes the lock, runs `body`, and turns what it throws into a status.
template <typename Body>
CUresult guarded(const char* name, Body body) {
  try {
    Lock lock(global<DriverLock>());
    currentCall = name;
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    if (!failure.message.empty()) report(text(name, ": ", failure.message));
    return failure.result;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    report(text(name, ": the emulator failed: ", error.what()));
    return CUDA_ERROR_UNKNOWN;
  }
}

/// Like guarded(), but first fails the call if cuInit has not succeeded.
template <typename Body>
CUresult api(const char* name, Body body) {
  return guarded(name, [&] {
    machine();
    body();
  });
}

/// Handles are numbers that are never reused, so a stale one is always recognized.
inline uintptr_t newHandle() {
  static uintptr_t last = 0x10000;
  return last += 16;
}

/// The live objects of type T, by handle. T needs a member `handle`, and a constant `kNoun` that
/// names the type in reports.
template <typename T>
class Registry {
 public:
  using Handle = decltype(T::handle);

  std::shared_ptr<T> create() {
    auto object = std::make_shared<T>();
    object->handle = reinterpret_cast<Handle>(newHandle());
    return objects_[object->handle] = object;
  }

  std::shared_ptr<T> find(Handle handle) const {
    auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second;
  }

  std::shared_ptr<T> get(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    if (auto object = find(handle)) return object;
    misuse(otherwise, hex(handle), " is not a live ", T::kNoun,
           "; it was destroyed or never created");
  }

  void remove(Handle handle) { objects_.erase(handle); }

  template <typename Test>
  std::vector<std::shared_ptr<T>> select(Test test) const {
    std::vector<std::shared_ptr<T>> chosen;
    for (const auto& entry : objects_) {
      if (test(*entry.second)) chosen.push_back(entry.second);
    }
    return chosen;
  }

  size_t size() const { return objects_.size(); }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
};

template <typename T>
Registry<T>& live() {
  return global<Registry<T>>();
}

}  // namespace emulator
