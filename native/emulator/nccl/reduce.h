#pragma once

#include "operation.h"

namespace emulator::nccl {

/// Combines `ranks` consecutive arrays of `count` elements, in rank order. Every step rounds to the
/// element type, as each hop of a ring does.
void reduce(const Signature& call, const std::byte* parts, int ranks, size_t count,
            std::byte* result);

}  // namespace emulator::nccl
