// The environment variables. As in NCCL, each is read once in a process, at its first use.
#pragma once

#include <cstdint>

namespace emulator::nccl {

/// The NCCL release to emulate, as 10000 * major + 100 * minor + patch. Refuses a bad
/// NCCL_EMULATOR_VERSION.
int emulatedVersion();

/// Identifies the rank's host. All ranks are on one host, unless their NCCL_HOSTID differs.
uint64_t hostHash();

/// Whether ranks of one host may share a GPU, which NCCL_MULTI_RANK_GPU_ENABLE allows from 2.30.
bool ranksMayShareAGpu();

/// Opens the library at the path in NCCL_NET_PLUGIN, if any, so that its initializers run.
void loadNetworkPlugin();

/// Whether NCCL_EMULATOR_REMOTE_ERRORS is 1.
bool deadPeersGiveErrors();

}  // namespace emulator::nccl
