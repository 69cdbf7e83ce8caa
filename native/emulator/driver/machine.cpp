#include "machine.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string>

#include "reports.h"

namespace emulator {
namespace {

// Modelled on the A100, the A10, the L40S and the H100 SXM. The last is the default.
constexpr Chip kChips[] = {
    {80, 108, 2048, 32, 164 << 10, 40 << 20, 1410000, 1215000, 5120, 40ull << 30},
    {86, 72, 1536, 16, 100 << 10, 6 << 20, 1695000, 6251000, 384, 24ull << 30},
    {89, 142, 1536, 24, 100 << 10, 96 << 20, 2520000, 9001000, 384, 48ull << 30},
    {90, 132, 2048, 32, 228 << 10, 50 << 20, 1980000, 2619000, 5120, 80ull << 30},
};

constexpr std::chrono::seconds kDefaultTimeout{30};

std::atomic<const Machine*> started{nullptr};

Chip chosenChip() {
  std::string value = environmentVariable("CUDA_EMULATOR_ARCH"), choices;
  if (value.empty()) return std::end(kChips)[-1];
  for (const Chip& chip : kChips) {
    std::string name = text("sm_", chip.architecture);
    if (value == name) return chip;
    choices += (choices.empty() ? "" : ", ") + name;
  }
  misuse(CUDA_ERROR_INVALID_VALUE, "CUDA_EMULATOR_ARCH is \"", value, "\"; choose one of ",
         choices);
}

int wholeNumber(const char* name, int fallback, int limit) {
  std::string value = environmentVariable(name);
  if (value.empty()) return fallback;
  int number = 0;
  const char* end = value.data() + value.size();
  bool whole = std::from_chars(value.data(), end, number).ptr == end;
  require(whole && number >= 1 && number <= limit, name, " is \"", value,
          "\"; choose a whole number from 1 to ", limit);
  return number;
}

}  // namespace

void startMachine() {
  if (started) return;
  started = new Machine{
      chosenChip(), wholeNumber("CUDA_EMULATOR_DEVICES", 1, kMaxDevices),
      wholeNumber("CUDA_EMULATOR_INTERLEAVE", 1, kMaxInterleavedBlocks),
      std::chrono::seconds(wholeNumber("CUDA_EMULATOR_TIMEOUT", kDefaultTimeout.count(), 86400))};
}

const Machine& machine() {
  if (!started) misuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit must succeed first");
  return *started;
}

void requireDevice(int device) {
  if (device < 0 || device >= machine().devices) {
    misuse(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device, "; they are 0 to ",
           machine().devices - 1);
  }
}

std::chrono::milliseconds extension::deadlockTimeout() {
  return started ? machine().deadlockTimeout : kDefaultTimeout;
}

}  // namespace emulator
