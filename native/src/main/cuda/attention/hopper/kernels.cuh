// The kernels of one element type, padded head dim and tiling, which is a file of its own.
// The build reads the tile shapes from those files' template arguments, for HopperFamily.java.
#pragma once

#include "backward.cuh"
#include "forward.cuh"

// Both launch bounds are needed: without them, ptxas ignores setmaxnreg.
#define HOPPER_KERNEL(name, ...)                                                      \
  namespace ulysses4j::hopper {                                                       \
  extern "C" __global__ void __launch_bounds__((__VA_ARGS__::Cast::kThreads), 1)      \
      name(const __grid_constant__ Params p, const __grid_constant__ Launch launch) { \
    __VA_ARGS__::run(p, launch);                                                      \
  }                                                                                   \
  }
