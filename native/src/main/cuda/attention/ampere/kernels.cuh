// Defines the macro that turns a row of tile_shapes.def into the three kernels of a family.
#pragma once

#include "../launch_shape.cuh"
#include "backward.cuh"
#include "backward_queries.cuh"
#include "forward.cuh"

// Asking for only one block on an SM lets ptxas use every register. Otherwise it saves registers in
// f32 by running dependent mma instructions back to back.
#define AMPERE_KERNEL(name, pass, Shape, type, dim, general, queries, keys)                  \
  namespace ulysses4j::ampere {                                                              \
  using name##_shape = Shape<type, dim, queries, keys>;                                      \
  extern "C" __global__ void __launch_bounds__(name##_shape::kThreads, kIsF32<type> ? 1 : 0) \
      name(const __grid_constant__ Params p) {                                               \
    pass<type, dim, general, name##_shape>(p);                                               \
  }                                                                                          \
  LAUNCH_SHAPE(name, queries, keys, name##_shape::kThreads, name##_shape::kSharedBytes)      \
  }

// q1 x k1, q2 x k2 and q3 x k3 are the tiles of the three kernels, in queries x keys.
#define FAMILY(family, type, dim, general, q1, k1, q2, k2, q3, k3)                            \
  AMPERE_KERNEL(forward_##family, forward, ForwardShape, type, dim, general, q1, k1)          \
  AMPERE_KERNEL(backward_##family, backward, BackwardShape, type, dim, general, q2, k2)       \
  AMPERE_KERNEL(backward_queries_##family, backward_queries, BackwardQueriesShape, type, dim, \
                general, q3, k3)
