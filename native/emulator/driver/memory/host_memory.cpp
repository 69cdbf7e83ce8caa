#include "host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

namespace emulator {
namespace {

constexpr int kPoison = 0xFF;
constexpr uint64_t kMaxEagerBytes = 1 << 20;
// The size of the file of 0xFF bytes. It is large enough that mapping all of every device's memory
// stays within Linux's limit on the number of mappings.
constexpr uint64_t kPatternBytes = 16 << 20;

uint64_t pageSize() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

void* map(void* address, uint64_t bytes, int protection, int flags, int file) {
  void* mapped = mmap(address, bytes, protection, flags | MAP_NORESERVE, file, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  return mapped;
}

int createPatternFile() {
  int file = memfd_create("cuda-emulator-poison", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, kPatternBytes) != 0) throw std::bad_alloc();
  void* contents = map(nullptr, kPatternBytes, PROT_WRITE, MAP_SHARED, file);
  std::memset(contents, kPoison, kPatternBytes);
  munmap(contents, kPatternBytes);
  return file;
}

// Maps the same file of 0xFF bytes repeatedly, copy-on-write, so that only written pages take
// memory.
std::shared_ptr<std::byte> lazyMemory(uint64_t bytes) {
  static const int pattern = createPatternFile();
  void* reserved = map(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(reserved),
                                    [bytes](std::byte* start) { munmap(start, bytes); });
  for (uint64_t offset = 0; offset < bytes; offset += kPatternBytes) {
    map(memory.get() + offset, std::min(kPatternBytes, bytes - offset), PROT_READ | PROT_WRITE,
        MAP_PRIVATE | MAP_FIXED, pattern);
  }
  return memory;
}

}  // namespace

std::shared_ptr<std::byte> poisonedMemory(uint64_t bytes) {
  if (bytes > kMaxEagerBytes) return lazyMemory(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, pageSize(), std::max<uint64_t>(bytes, 1)) != 0)
    throw std::bad_alloc();
  std::memset(memory, kPoison, bytes);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) {
            // Poison the memory, so that a use after free shows. The volatile pointer stops the
            // compiler from dropping a store that comes just before free().
            void* (*volatile fill)(void*, int, size_t) = std::memset;
            fill(start, kPoison, bytes);
            std::free(start);
          }};
}

bool isMapped(uint64_t address, uint64_t bytes) {
  if (address == 0 || bytes > INT64_MAX || address + bytes < address) return false;
  uint64_t slack = address % pageSize();
  return msync(reinterpret_cast<void*>(address - slack), bytes + slack, MS_ASYNC) == 0;
}

}  // namespace emulator
