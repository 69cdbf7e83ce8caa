// The code that ptx_kernels.cu shares with the host. The host compiles it against its own math
// library, for the expected values.
#pragma once

#include <math.h>

#ifndef __CUDACC__
#define __device__
#endif

constexpr int kEntries = 8000;
struct Table {
  int entries[kEntries];
};

constexpr int kSingleFunctions = 8, kFunctions = 16;

__device__ inline void evaluateFunctions(double x, double* out) {
  float f = static_cast<float>(x);
  auto whole = static_cast<long long>(x * 1e9);
  const double results[kFunctions] = {expf(fmodf(f, 20)),
                                      logf(fabsf(f)),
                                      tanhf(f),
                                      sinf(f),
                                      erff(f),
                                      powf(fabsf(f), 1.5f),
                                      log1pf(f * f),
                                      roundf(f),
                                      exp(fmod(x, 20.0)),
                                      log(fabs(x)),
                                      cos(x),
                                      cbrt(x),
                                      atan2(x, 3.0),
                                      sqrt(fabs(x)) / x,
                                      static_cast<double>(whole / 12345),
                                      static_cast<double>(whole % 12345)};
  for (int i = 0; i < kFunctions; ++i) out[i] = results[i];
}
