#include "config.h"

#include <algorithm>
#include <cstring>

namespace emulator::nccl {
namespace {

using library::refuse;

constexpr unsigned kFirstVersion = 21400;

/// How many bytes of an ncclConfig_t of this version NCCL reads.
size_t bytesOfVersion(unsigned version) {
  if (version < 21700) return offsetof(ncclConfig_t, cgaClusterSize);
  if (version < 21800) return offsetof(ncclConfig_t, splitShare);
  if (version < 22700) return offsetof(ncclConfig_t, commName);
  if (version < 22800) return offsetof(ncclConfig_t, nChannelsPerNetPeer);
  if (version < 22900) return offsetof(ncclConfig_t, graphUsageMode);
  return sizeof(ncclConfig_t);
}

void requireRange(const char* field, int value, int least, int most = INT_MAX) {
  if (value != NCCL_CONFIG_UNDEF_INT && (value < least || value > most)) {
    refuse(ncclInvalidArgument, "the config's ", field, " is ", value, ", but must be from ", least,
           " to ", most, ", or INT_MIN for unset");
  }
}

}  // namespace

bool readBlocking(const ncclConfig_t* given, bool inherited) {
  if (given == nullptr) return inherited;
  if (given->magic != NCCL_API_MAGIC)
    refuse(ncclInvalidArgument, "the config lacks the magic number of NCCL_CONFIG_INITIALIZER");
  if (given->version < kFirstVersion)
    refuse(ncclInvalidArgument, "the config's version is ", given->version,
           ", older than any with a config");
  if (given->size < bytesOfVersion(given->version)) {
    refuse(ncclInvalidArgument, "the config's size is ", given->size,
           ", too small for its version ", given->version);
  }
  ncclConfig_t config;
  std::memcpy(&config, given, bytesOfVersion(given->version));
  requireRange("blocking", config.blocking, 0, 1);
  requireRange("cgaClusterSize", config.cgaClusterSize, 0);
  requireRange("minCTAs", config.minCTAs, 1);
  requireRange("maxCTAs", config.maxCTAs, std::max(1, config.minCTAs));
  requireRange("splitShare", config.splitShare, 0, 1);
  requireRange("collnetEnable", config.collnetEnable, 0, 1);
  requireRange("CTAPolicy", config.CTAPolicy, 0, 3);
  requireRange("shrinkShare", config.shrinkShare, 0, 1);
  requireRange("nvlsCTAs", config.nvlsCTAs, 1);
  requireRange("nChannelsPerNetPeer", config.nChannelsPerNetPeer, 1);
  requireRange("nvlinkCentricSched", config.nvlinkCentricSched, 0, 1);
  requireRange("graphUsageMode", config.graphUsageMode, 0, 2);
  requireRange("numRmaCtx", config.numRmaCtx, 0);
  return config.blocking != 0;
}

}  // namespace emulator::nccl
