// Tells Java how to launch a kernel, so that no tile shape or block size is written twice.
//
// LAUNCH_SHAPE defines four constants that no kernel reads. The Makefile copies their values from
// the compiled PTX into a .properties file beside the fatbin, and LaunchShape.java reads that file.
// Java loads exactly the kernels that have a launch shape.
#pragma once

// `queries` and `keys` give the tile that a block works on at a time, or 0 where that does not
// apply. `shared_bytes` is the most dynamic shared memory that a launch asks for.
#define LAUNCH_SHAPE(kernel, queries, keys, threads, shared_bytes) \
  extern "C" {                                                     \
  __constant__ int launch_queries_##kernel = queries;              \
  __constant__ int launch_keys_##kernel = keys;                    \
  __constant__ int launch_threads_##kernel = threads;              \
  __constant__ int launch_shared_##kernel = shared_bytes;          \
  }
