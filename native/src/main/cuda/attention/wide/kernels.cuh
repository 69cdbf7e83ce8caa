// Defines the macros that turn a row of tile_shapes.def into the kernels of a family.
#pragma once

#include "../launch_shape.cuh"
#include "backward.cuh"
#include "forward.cuh"
#include "hopper_forward.cuh"

// The last arguments are the function that implements the kernel.
#define WIDE_KERNEL(name, shared_bytes, ...)                \
  namespace ulysses4j::wide {                               \
  extern "C" __global__ void __launch_bounds__(kThreads, 1) \
      name(const __grid_constant__ Params p) {              \
    __VA_ARGS__(p);                                         \
  }                                                         \
  LAUNCH_SHAPE(name, kTile, kTile, kThreads, shared_bytes)  \
  }

#define FAMILY(family, type, dim)                                                         \
  WIDE_KERNEL(forward_##family, (kForwardBytes<type, dim>), forward<type, dim>)           \
  WIDE_KERNEL(backward_##family, (kBackwardBytes<type, dim>), backward<type, dim, kKeys>) \
  WIDE_KERNEL(backward_queries_##family, (kBackwardBytes<type, dim>), backward<type, dim, kQueries>)

#define HOPPER_FORWARD(family, type, dim, value_dim)              \
  WIDE_KERNEL(forward_##family, (kHopperForwardBytes<type, dim>), \
              hopper_forward<type, dim, value_dim>)
