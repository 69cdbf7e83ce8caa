#pragma once

#include "abi.h"

namespace emulator::nccl {

/// Validates a caller's configuration, and returns its one setting that matters without hardware:
/// whether the communicator is blocking. A NULL one gives `inherited`.
bool readBlocking(const ncclConfig_t* config, bool inherited);

}  // namespace emulator::nccl
