#pragma once

#include "abi.h"

namespace emulator::nccl {

/// Validates a caller's ncclConfig_t, and returns whether the communicator is blocking, the only
/// setting that matters to the emulator. For a NULL config it returns `inherited`.
bool readBlocking(const ncclConfig_t* config, bool inherited);

}  // namespace emulator::nccl
