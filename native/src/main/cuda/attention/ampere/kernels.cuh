// The three tensor-core kernels of one variant, element type and padded head dim. Each family is a
// file of its own, so that they compile side by side and a program loads only those that it uses.
#pragma once

#include "backward.cuh"
#include "backward_queries.cuh"
#include "forward.cuh"

namespace ulysses4j {
constexpr bool is_general_plain = false;
constexpr bool is_general_general = true;
}  // namespace ulysses4j

#define ATTENTION_KERNEL(pass, threads, variant, type, dim)                 \
  extern "C" __global__ void __launch_bounds__(threads)                     \
      pass##_##variant##_##type##_##dim(const __grid_constant__ Params p) { \
    pass<type, dim, is_general_##variant>(p);                               \
  }

#define ATTENTION_FAMILY(variant, type, dim)                                                    \
  namespace ulysses4j {                                                                         \
  ATTENTION_KERNEL(forward, (ForwardShape<dim, is_general_##variant>::kThreads), variant, type, \
                   dim)                                                                         \
  ATTENTION_KERNEL(backward, BackwardShape<dim>::kThreads, variant, type, dim)                  \
  ATTENTION_KERNEL(backward_queries, BackwardQueriesShape<dim>::kThreads, variant, type, dim)   \
  }
