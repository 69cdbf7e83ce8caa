// Tells Java how to launch a kernel, so that no tile shape or block size is written twice.
//
// These macros define constants that no kernel reads. The Makefile copies their values from
// the compiled PTX into a .properties file beside the fatbin, and LaunchShape.java reads that file.
// Java loads exactly the kernels that have a launch shape.
#pragma once

// `name` must be one word in lower case.
#define LAUNCH_VALUE(kernel, name, value)            \
  extern "C" {                                       \
  __constant__ int launch_##name##_##kernel = value; \
  }

// The queries and keys are the tile that a block works on at a time, or 0 where that does not
// apply. `shared_bytes` is the most dynamic shared memory that a launch asks for.
#define LAUNCH_SHAPE(kernel, query_count, key_count, thread_count, shared_bytes) \
  LAUNCH_VALUE(kernel, queries, query_count)                                     \
  LAUNCH_VALUE(kernel, keys, key_count)                                          \
  LAUNCH_VALUE(kernel, threads, thread_count)                                    \
  LAUNCH_VALUE(kernel, shared, shared_bytes)
