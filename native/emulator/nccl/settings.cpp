#include "settings.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "abi.h"

namespace emulator::nccl {
namespace {

int chosenVersion() {
  std::string value = environmentVariable("NCCL_EMULATOR_VERSION");
  if (value.empty()) return NCCL_VERSION_CODE;
  unsigned minor, patch;
  char more;
  if (std::sscanf(value.c_str(), "2.%2u.%2u%c", &minor, &patch, &more) != 2 || minor < 19 ||
      minor > 30 || patch > 99) {
    library::refuse(ncclInvalidUsage, "NCCL_EMULATOR_VERSION is \"", value,
                    "\"; choose a release from 2.19 to 2.30, such as 2.23.4");
  }
  return static_cast<int>(20000 + 100 * minor + patch);
}

}  // namespace

int emulatedVersion() {
  static const int version = chosenVersion();
  return version;
}

uint64_t hostHash() {
  static const uint64_t hash = std::hash<std::string>()(environmentVariable("NCCL_HOSTID"));
  return hash;
}

bool ranksMayShareAGpu() {
  static const bool enabled =
      std::atoi(environmentVariable("NCCL_MULTI_RANK_GPU_ENABLE").c_str()) != 0;
  return enabled && emulatedVersion() >= 23000;
}

void loadNetworkPlugin() {
  static const std::string path = environmentVariable("NCCL_NET_PLUGIN");
  if (path.find('/') != std::string::npos) dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
}

bool deadPeersGiveErrors() {
  static const bool enabled = environmentVariable("NCCL_EMULATOR_REMOTE_ERRORS") == "1";
  return enabled;
}

}  // namespace emulator::nccl
