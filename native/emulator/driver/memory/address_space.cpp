#include "address_space.h"

#include <deque>

#include "host_memory.h"
#include "pool.h"

namespace emulator {
namespace {

using Kind = Allocation::Kind;

// Not a user address on x86-64 or AArch64, so the host faults if it follows a device pointer.
constexpr uint64_t kFirstDeviceAddress = 0x00d0'0000'0000'0000;
constexpr uint64_t kGap = 64 << 20;
constexpr size_t kRememberedFrees = 16384;

struct AddressSpace {
  std::map<uint64_t, AllocationPtr> byBase;
  std::deque<uint64_t> freedBases;
  uint64_t nextAddress = kFirstDeviceAddress + kGap;
  uint64_t lastNumber = 0;
};

AllocationPtr lastStartingAtOrBefore(uint64_t address) {
  auto& byBase = global<AddressSpace>().byBase;
  auto after = byBase.upper_bound(address);
  return after == byBase.begin() ? nullptr : std::prev(after)->second;
}

std::string accessProblem(const Context& context, Engine engine, const Allocation& allocation) {
  if (engine == Engine::Copy || allocation.onHost()) return "";
  if (allocation.kind == Kind::Mapped && allocation.device == context.device) return "";
  if (allocation.pool) {
    if (allocation.device == context.device || allocation.pool->peers.count(context.device))
      return "";
    return text("device ", context.device, " has no access to ", allocation.describe(),
                "; grant it with cuMemPoolSetAccess");
  }
  if (allocation.context.get() == &context || context.peers.count(allocation.context->handle))
    return "";
  return text("this context of device ", context.device, " has no access to ",
              allocation.describe(),
              ", which belongs to another; grant it with cuCtxEnablePeerAccess");
}

std::string useAfterFree(const Allocation& allocation) {
  return text("use after free: ", allocation.describe(), " was already freed");
}

}  // namespace

const std::shared_ptr<std::byte>& Allocation::contents() {
  if (!memory) memory = poisonedMemory(size);
  return memory;
}

std::string Allocation::describe() const {
  static constexpr const char* kNames[] = {"device memory",       "stream-ordered memory",
                                           "a module's variable", "pinned memory",
                                           "registered memory",   "mapped memory"};
  return text("an allocation of ", size, " bytes (", kNames[static_cast<int>(kind)], " at ",
              hex(base), onHost() ? "" : text(" on device ", device), ")");
}

bool isDeviceAddress(uint64_t address) { return address >= kFirstDeviceAddress; }

uint64_t takeDeviceAddresses(uint64_t size, uint64_t alignment) {
  uint64_t& next = global<AddressSpace>().nextAddress;
  // An odd multiple of the alignment, so that a program cannot rely on more alignment than CUDA
  // promises.
  uint64_t base = roundUp(next, 2 * alignment) + alignment;
  next = base + size + kGap;
  return base;
}

AllocationPtr addAllocationAt(Kind kind, const ContextPtr& context, uint64_t base, uint64_t size) {
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  allocation->base = base;
  allocation->size = size;
  allocation->number = ++global<AddressSpace>().lastNumber;
  allocation->device = context->device;
  allocation->context = context;
  return global<AddressSpace>().byBase[base] = allocation;
}

AllocationPtr addDeviceAllocation(Kind kind, const ContextPtr& context, uint64_t size,
                                  uint64_t alignment) {
  return addAllocationAt(kind, context, takeDeviceAddresses(size, alignment), size);
}

AllocationPtr addHostAllocation(Kind kind, const ContextPtr& context,
                                std::shared_ptr<std::byte> memory, uint64_t size) {
  AllocationPtr allocation =
      addAllocationAt(kind, context, reinterpret_cast<uint64_t>(memory.get()), size);
  allocation->memory = std::move(memory);
  return allocation;
}

void discard(const AllocationPtr& allocation) {
  if (allocation->freed) return;
  AddressSpace& space = global<AddressSpace>();
  allocation->freeRequested = allocation->freed = true;
  allocation->memory = nullptr;
  allocation->allocatedBy = allocation->freedBy = nullptr;
  if (allocation->onHost()) {
    space.byBase.erase(allocation->base);  // the host may reuse the address at once
    return;
  }
  space.freedBases.push_back(allocation->base);
  if (space.freedBases.size() > kRememberedFrees) {
    space.byBase.erase(space.freedBases.front());
    space.freedBases.pop_front();
  }
}

AllocationPtr allocationAt(uint64_t address) {
  AllocationPtr allocation = lastStartingAtOrBefore(address);
  return allocation && allocation->holds(address) ? allocation : nullptr;
}

AllocationPtr allocationToFree(uint64_t address, Kind kind, Kind orKind) {
  AllocationPtr allocation = allocationAt(address);
  if (!allocation)
    misuse(CUDA_ERROR_INVALID_VALUE, hex(address),
           " is not allocated; it was freed already or never allocated");
  auto refuse = [&](const char* why) {
    misuse(CUDA_ERROR_INVALID_VALUE, allocation->describe(), why);
  };
  if (allocation->freeRequested) refuse(" was already freed");
  if (allocation->base != address) refuse(" can be freed only by its first address");
  if (allocation->kind != kind && allocation->kind != orKind)
    refuse(" is of a kind that this call does not free");
  return allocation;
}

bool overlapsAllocation(uint64_t address, uint64_t bytes) {
  AllocationPtr last = lastStartingAtOrBefore(address + bytes - 1);
  return last && last->base + last->size > address;
}

std::vector<AllocationPtr> liveAllocations() {
  std::vector<AllocationPtr> found;
  for (const auto& [base, allocation] : global<AddressSpace>().byBase) {
    if (!allocation->freeRequested && allocation->kind != Kind::Variable)
      found.push_back(allocation);
  }
  return found;
}

std::string describeUnallocated(uint64_t address) {
  uint64_t reach = isDeviceAddress(address) ? kGap / 2 : 4096;
  AllocationPtr below = lastStartingAtOrBefore(address),
                above = lastStartingAtOrBefore(address + reach);
  if (below && address - below->base - below->size < reach) {
    return text("out of bounds: ", address - below->base - below->size, " bytes past the end of ",
                below->describe());
  }
  if (above && above->base > address) {
    return text("out of bounds: ", above->base - address, " bytes before ", above->describe());
  }
  return text(
      "out of bounds: ", hex(address), " is in no allocation",
      isDeviceAddress(address) ? "" : "; a device reaches host memory only while it is pinned");
}

std::string boundsProblem(const Allocation& allocation, uint64_t address, uint64_t bytes) {
  uint64_t offset = address - allocation.base;
  if (bytes <= allocation.size - offset) return "";
  return text("out of bounds: ", bytes, " bytes at offset ", offset, " run past the end of ",
              allocation.describe());
}

std::string problemAtCall(const Context& context, Engine engine, uint64_t address, uint64_t bytes) {
  AllocationPtr allocation = allocationAt(address);
  if (!allocation) return describeUnallocated(address);
  if (allocation->freeRequested) return useAfterFree(*allocation);
  std::string problem = boundsProblem(*allocation, address, bytes);
  return problem.empty() ? accessProblem(context, engine, *allocation) : problem;
}

std::string problemAtRun(const Task& task, Engine engine, const Allocation& allocation) {
  if (allocation.freed) return useAfterFree(allocation);
  if (allocation.allocatedBy && !ordered(*allocation.allocatedBy, task)) {
    return text("use before allocation: this stream does not wait for the one that makes ",
                allocation.describe());
  }
  if (allocation.freedBy && !ordered(task, *allocation.freedBy)) {
    return text("use after free: ", allocation.describe(),
                " is freed in a stream that does not wait for this work");
  }
  return accessProblem(*task.context, engine, allocation);
}

}  // namespace emulator
