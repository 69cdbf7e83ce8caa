// Defines the macros that turn a row of tile_shapes.def into a kernel, named as its family.
#pragma once

#include "../launch_shape.cuh"
#include "decode.cuh"
#include "wide.cuh"

// The launch shape gives the most rows of a block, and the keys of one tile.
#define DECODE_KERNEL(name, body, ...)                                                           \
  namespace ulysses4j::decode {                                                                  \
  using name##_shape = __VA_ARGS__;                                                              \
  extern "C" __global__ void __launch_bounds__(name##_shape::kThreads,                           \
                                               name##_shape::kMostBlocksPerSm)                   \
      name(const __grid_constant__ DecodeParams p) {                                             \
    body<name##_shape>(p);                                                                       \
  }                                                                                              \
  LAUNCH_SHAPE(name, name##_shape::kMostRows, name##_shape::Tile::kKeys, name##_shape::kThreads, \
               name##_shape::kSharedBytes)                                                       \
  }

#define DECODE(name, type, dim, keys, tiles, stages, warps) \
  DECODE_KERNEL(name, decode, DecodeShape<type, dim, keys, tiles, stages, warps>)

#define DECODE_WIDE(name, type, keys, stages) \
  DECODE_KERNEL(name, decode_wide, WideShape<type, keys, stages>)
