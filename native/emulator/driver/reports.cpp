#include "reports.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>

namespace emulator {
namespace {

// Most programs never call cuEmulatorTakeReports, so reports past the first MiB are only printed.
constexpr size_t kMaxReportBytes = 1 << 20;

struct Records {
  std::mutex mutex;
  std::string reports;
  std::map<std::string, long long> totals{{"launches", 0}, {"allocations", 0}, {"hostWaits", 0}};
};

thread_local long long threadHostWaits = 0;

}  // namespace

std::string hex(uint64_t value) { return text("0x", std::hex, value); }

void requireFlags(unsigned flags, unsigned allowed) {
  if (flags & ~allowed) {
    misuse(CUDA_ERROR_INVALID_VALUE, "flags is ", hex(flags), ", but only the bits ", hex(allowed),
           " are allowed");
  }
}

void addToCounter(const std::string& name, long long amount) {
  Records& records = global<Records>();
  std::lock_guard lock(records.mutex);
  records.totals[name] += amount;
}

long long counterValue(const std::string& name) {
  if (name == "threadHostWaits") return threadHostWaits;
  Records& records = global<Records>();
  std::lock_guard lock(records.mutex);
  auto found = records.totals.find(name);
  if (found != records.totals.end()) return found->second;
  bool ofKernel = name.rfind("launches:", 0) == 0 || name.rfind("bankConflicts:", 0) == 0;
  return ofKernel ? 0 : -1;
}

void extension::countHostWait() {
  ++threadHostWaits;
  addToCounter("hostWaits");
}

void extension::report(const std::string& fault) {
  std::string line = fault;
  std::replace(line.begin(), line.end(), '\n', ' ');
  Records& records = global<Records>();
  std::lock_guard lock(records.mutex);
  std::fprintf(stderr, "CUDA emulator: %s\n", line.c_str());
  if (records.reports.size() < kMaxReportBytes) records.reports += line + '\n';
}

}  // namespace emulator

using namespace emulator;

// Text that does not fit in the buffer stays for the next call.
size_t cuEmulatorTakeReports(char* buffer, size_t capacity) {
  if (buffer == nullptr || capacity == 0) return 0;
  Records& records = global<Records>();
  std::lock_guard lock(records.mutex);
  size_t length = records.reports.copy(buffer, capacity - 1);
  buffer[length] = '\0';
  records.reports.erase(0, length);
  return length;
}
