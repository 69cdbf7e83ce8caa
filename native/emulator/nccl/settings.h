// What the environment chooses. As in NCCL, each variable is read once in a process, at first use.
#pragma once

#include <cstdint>

namespace emulator::nccl {

/// The release that the stand-in acts as, as 10000 * major + 100 * minor + patch. Refuses a bad
/// NCCL_EMULATOR_VERSION.
int actingVersion();

/// Equal on ranks that count as being on one host: all of them, unless NCCL_HOSTID differs.
uint64_t hostHash();

/// Whether ranks of one host may share a GPU, which NCCL_MULTI_RANK_GPU_ENABLE allows from 2.30.
bool ranksMayShareAGpu();

/// Opens the library at the path in NCCL_NET_PLUGIN, if any, so that its initializers run.
void loadNetworkPlugin();

/// Whether NCCL_EMULATOR_REMOTE_ERRORS is 1.
bool deadPeersGiveErrors();

}  // namespace emulator::nccl
