// Kernels as nvcc compiles them, loaded through the driver.
#include <cmath>
#include <numeric>

#include "tests/library_gpu.h"
#include "tests/ptx_kernels.h"

namespace {

template <typename... Arguments>
void launch(const test::LibraryGpu& gpu, const char* name, Arguments... arguments) {
  CUmodule module;
  CUfunction function;
  CHECK_OK(cuModuleLoadData(&module, test::fatbin("ptx_kernels").data()));
  CHECK_OK(cuModuleGetFunction(&function, module, name));
  void* pointers[] = {&arguments...};
  CHECK_OK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, gpu.stream, pointers, nullptr));
}

}  // namespace

TEST(mathematicsAgreesWithTheHostLibrary) {
  test::LibraryGpu gpu(0);
  std::vector<double> in;
  for (int i = 0; i < 32; ++i) in.push_back(1e-3 * std::pow(-2.3, i));
  double* out = gpu.upload(std::vector<double>(32 * kFunctions));
  launch(gpu, "mathematics", gpu.upload(in), out);
  std::vector<double> results = gpu.download(out, 32 * kFunctions);
  for (int i = 0; i < 32; ++i) {
    double expected[kFunctions];
    evaluateFunctions(in[i], expected);
    for (int f = 0; f < kFunctions; ++f) {
      double fourUnits = std::fabs(expected[f]) * (f < kSingleFunctions ? 0x1p-21 : 0x1p-50);
      CHECK(std::fabs(results[i * kFunctions + f] - expected[f]) <= fourUnits);
    }
  }
}

TEST(halfPrecisionHeadersGiveExactResults) {
  test::LibraryGpu gpu(0);
  std::vector<float> in, expected;
  for (float x = -4; x < 4; x += 0.25f) {
    in.push_back(x);
    expected.insert(expected.end(),
                    {1.75f * x, std::fmax(2 * x, -x), std::floor(x) + std::ceil(x), 4});
  }
  float* out = gpu.upload(std::vector<float>(expected.size()));
  launch(gpu, "halves", gpu.upload(in), out);
  CHECK_EQ(gpu.download(out, expected.size()), expected);
}

TEST(callsAndGenericPointersReachEverySpace) {
  test::LibraryGpu gpu(0);
  Table table;
  std::iota(table.entries, table.entries + kEntries, 0);
  std::vector<int> expected, fibonacci{0, 1}, primes{2, 3, 5, 7};
  for (int t = 0; t < 32; ++t) {
    fibonacci.push_back(fibonacci[t] + fibonacci[t + 1]);
    int found[] = {kEntries - 1 - t, t - 31, t * (t % 3 + 1), 1000};
    expected.insert(expected.end(),
                    {t % 2 ? primes[t / 2 % 4] : fibonacci[t / 2], found[t % 4], t % 4 == 1});
  }
  int* out = gpu.upload(std::vector<int>(expected.size()));
  launch(gpu, "calls", table, out);
  CHECK_EQ(gpu.download(out, expected.size()), expected);
}

TEST(aFailedAssertionIsReportedWithItsText) {
  test::LibraryGpu gpu(0);
  launch(gpu, "checked", 32u);
  gpu.synchronize();
  launch(gpu, "checked", 20u);
  CHECK_EQ(cuStreamSynchronize(gpu.stream), CUDA_ERROR_ASSERT);
  CHECK_REPORT("threadIdx.x < limit", "kernel checked", "thread (20,0,0)");
}
