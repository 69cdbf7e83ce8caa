// Defines the macro that turns a row of tile_shapes.def into a kernel, named as its family.
#pragma once

#include "../launch_shape.cuh"
#include "decode.cuh"

// The launch shape gives the most rows of a block, and the keys of one tile.
#define DECODE(name, type, dim, keys, tiles, stages, warps)                    \
  namespace ulysses4j::decode {                                                \
  using name##_shape = DecodeShape<type, dim, keys, tiles, stages, warps>;     \
  extern "C" __global__ void __launch_bounds__(name##_shape::kThreads,         \
                                               name##_shape::kMostBlocksPerSm) \
      name(const __grid_constant__ DecodeParams p) {                           \
    decode<name##_shape>(p);                                                   \
  }                                                                            \
  LAUNCH_SHAPE(name, name##_shape::kMostRows, keys, name##_shape::kThreads,    \
               name##_shape::kSharedBytes)                                     \
  }
