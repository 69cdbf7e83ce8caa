// Defines the macros that turn a row of tile_shapes.def into kernels.
#pragma once

#include "../launch_shape.cuh"
#include "backward.cuh"
#include "forward.cuh"

#define HOPPER_PARAMETERS \
  const __grid_constant__ Params p, const __grid_constant__ LaunchParams launch

// The last arguments are the class that implements the kernel, whose buffers are NAME_buffers.
// Without both launch bounds, ptxas ignores setmaxnreg. Java needs the width of each tile's panels
// for the tensor maps.
#define HOPPER_KERNEL(name, attributes, queries, keys, ...)                                   \
  extern "C" __global__ void attributes __launch_bounds__(name##_buffers::Warps::kThreads, 1) \
      name(HOPPER_PARAMETERS) {                                                               \
    __VA_ARGS__::run(p, launch);                                                              \
  }                                                                                           \
  LAUNCH_SHAPE(name, queries, keys, name##_buffers::Warps::kThreads, kMostSharedBytes)        \
  LAUNCH_VALUE(name, cluster, name##_buffers::kCluster)                                       \
  LAUNCH_VALUE(name, qpanel, name##_buffers::QueryTile::kPanelColumns)                        \
  LAUNCH_VALUE(name, kpanel, name##_buffers::KeyTile::kPanelColumns)                          \
  LAUNCH_VALUE(name, vpanel, name##_buffers::ValueTile::kPanelColumns)                        \
  LAUNCH_VALUE(name, outpanel, name##_buffers::OutputTile::kPanelColumns)

#define FORWARD_IN_CLUSTERS(blocks, attributes, family, type, dim, value_dim, kind, queries, keys, \
                            stages, ping_pong)                                                     \
  namespace ulysses4j::hopper {                                                                    \
  using forward_##family##_buffers =                                                               \
      ForwardBuffers<dim, value_dim, queries, keys, stages, blocks>;                               \
  HOPPER_KERNEL(forward_##family, attributes, blocks* queries, keys,                               \
                Forward<type, kind, ping_pong, forward_##family##_buffers>)                        \
  }

#define FORWARD(...) FORWARD_IN_CLUSTERS(1, , __VA_ARGS__)
#define MULTICAST(...) FORWARD_IN_CLUSTERS(2, CLUSTERS_OF_TWO, __VA_ARGS__)
#define CLUSTERS_OF_TWO __cluster_dims__(2)

#define BACKWARD(family, type, dim, value_dim, kind, queries, keys, stages, registers)  \
  namespace ulysses4j::hopper {                                                         \
  using backward_##family##_buffers =                                                   \
      BackwardBuffers<dim, value_dim, queries, keys, stages, registers>;                \
  HOPPER_KERNEL(backward_##family, , queries, keys,                                     \
                Backward<type, kind, backward_##family##_buffers>)                      \
  extern "C" __global__ void __launch_bounds__(2 * kGroupThreads) write_dq_             \
      ##family(HOPPER_PARAMETERS) {                                                     \
    QuerySums<queries, dim>::write<type>(p, launch);                                    \
  }                                                                                     \
  LAUNCH_VALUE(write_dq_##family, padding, backward_##family##_buffers::Sums::kPadding) \
  LAUNCH_SHAPE(write_dq_##family, queries, 0, 2 * kGroupThreads, 0)                     \
  }
