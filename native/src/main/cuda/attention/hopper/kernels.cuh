// Defines the macros that turn a row of tile_shapes.def into a kernel.
#pragma once

#include "../launch_shape.cuh"
#include "backward.cuh"
#include "forward.cuh"

// The last arguments are the class that implements the kernel. Without both launch bounds, ptxas
// ignores setmaxnreg.
#define HOPPER_KERNEL(name, queries, keys, ...)                                             \
  namespace ulysses4j::hopper {                                                             \
  extern "C" __global__ void __launch_bounds__((__VA_ARGS__::Warps::kThreads), 1)           \
      name(const __grid_constant__ Params p, const __grid_constant__ LaunchParams launch) { \
    __VA_ARGS__::run(p, launch);                                                            \
  }                                                                                         \
  LAUNCH_SHAPE(name, queries, keys, (__VA_ARGS__::Warps::kThreads), kMostSharedBytes)       \
  }

#define FORWARD(family, type, dim, queries, keys, stages, ping_pong) \
  HOPPER_KERNEL(forward_##family, queries, keys,                     \
                Forward<type, dim, queries, keys, stages, ping_pong>)

#define BACKWARD(family, type, dim, queries, keys, stages) \
  HOPPER_KERNEL(backward_##family, queries, keys, Backward<type, dim, queries, keys, stages>)
