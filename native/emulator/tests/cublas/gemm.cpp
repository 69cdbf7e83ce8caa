#include <random>

#include "cublas/abi.h"
#include "narrow_float.h"
#include "tests/library_gpu.h"

namespace {

using emulator::library::Bfloat16;
using emulator::library::Half;
using Floats = std::vector<float>;

/// A cuBLAS handle, and the arguments of a 2 x 2 GEMM that a test changes before it calls run().
struct Gemm : test::LibraryGpu {
  Gemm() : LibraryGpu(0) {
    CHECK_OK(cublasCreate_v2(&handle));
    CHECK_OK(cublasSetStream_v2(handle, stream));
  }

  cublasStatus_t run() const {
    return cublasGemmEx(handle, op, CUBLAS_OP_N, m, 2, k, &alpha, a, type, lda, b, type, 2, &beta,
                        c, CUDA_R_32F, ldc, compute, CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle;
  cublasOperation_t op = CUBLAS_OP_N;
  int m = 2, k = 2, lda = 2, ldc = 2;
  float alpha = 1, beta = 0;
  void* a = upload<float>({1, 2, 3, 4});
  float* b = upload<float>({5, 6, 7, 8});
  float* c = upload(Floats(4, NAN));
  cudaDataType type = CUDA_R_32F;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

/// Small integers keep every sum exact in every type, so results are compared exactly.
template <typename In, typename Out, typename Scale = float>
void checkBatches(cudaDataType inType, cudaDataType outType, cublasComputeType_t compute) {
  constexpr int m = 11, n = 5, k = 7, ld = 13, stride = 150, batches = 3;
  Gemm gpu;
  std::mt19937 random(1);
  auto fill = [&](auto zero) {
    std::vector<decltype(zero)> values;
    for (int i = 0; i < stride * batches; ++i) values.emplace_back(random() % 7 - 3.0f);
    return values;
  };
  const auto a = fill(In{}), b = fill(In{});
  const auto c = fill(Out{});
  const Scale alpha = 2, beta = -3;
  for (auto opA : {CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C}) {
    for (auto opB : {CUBLAS_OP_N, CUBLAS_OP_T}) {
      Out* result = gpu.upload(c);
      CHECK_OK(cublasGemmStridedBatchedEx(gpu.handle, opA, opB, m, n, k, &alpha, gpu.upload(a),
                                          inType, ld, stride, gpu.upload(b), inType, ld, 0, &beta,
                                          result, outType, ld, stride, batches, compute,
                                          CUBLAS_GEMM_DEFAULT));
      const auto actual = gpu.download(result, c.size());
      for (int at = 0; at < stride * batches; ++at) {
        int base = at / stride * stride, i = at % stride % ld, j = at % stride / ld;
        auto expected = static_cast<Scale>(c[at]);
        if (i < m && j < n) {
          expected *= beta;
          for (int l = 0; l < k; ++l) {
            expected += alpha * static_cast<Scale>(a[base + (opA ? i * ld + l : l * ld + i)]) *
                        static_cast<Scale>(b[opB ? l * ld + j : j * ld + l]);
          }
        }
        CHECK_EQ(static_cast<Scale>(actual[at]), expected);
      }
    }
  }
}

}  // namespace

TEST(multipliesEveryTypeAndOperationAndSparesThePadding) {
  checkBatches<float, float>(CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  checkBatches<Half, Half>(CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F);
  checkBatches<Half, float>(CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F_PEDANTIC);
  checkBatches<Bfloat16, Bfloat16>(CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
  checkBatches<Bfloat16, float>(CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  checkBatches<double, double, double>(CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
}

TEST(narrowFloatsRoundToNearestEven) {
  CHECK_EQ(Half(1.0f).bits, 0x3c00);
  CHECK_EQ(Half(1 + 0x1p-11f).bits, 0x3c00);
  CHECK_EQ(Half(1 + 0x3p-11f).bits, 0x3c02);
  CHECK_EQ(Half(-0x3p-25f).bits, 0x8002);
  CHECK_EQ(Half(65519.0f).bits, 0x7bff);
  CHECK_EQ(Half(65520.0f).bits, 0x7c00);
  CHECK_EQ(Bfloat16(1 + 0x1p-8f).bits, 0x3f80);
  CHECK_EQ(Bfloat16(1 + 0x3p-8f).bits, 0x3f82);
  CHECK(std::isnan(static_cast<float>(Half(NAN))));
  Half half;
  for (half.bits = 0; half.bits <= 0x7c00; ++half.bits)
    CHECK_EQ(Half(static_cast<float>(half)).bits, half.bits);
}

TEST(runsLateWithTheScalarsOfTheCallAndIgnoresCWhenBetaIsZero) {
  Gemm gemm;
  CHECK_OK(gemm.run());
  gemm.alpha = gemm.beta = 100;
  CHECK(std::isnan(gemm.download(gemm.c, 1, gemm.newStream())[0]));
  CHECK_EQ(gemm.download(gemm.c, 4), Floats{23, 34, 31, 46});
}

TEST(anEmptyInnerDimensionOnlyScalesC) {
  Gemm gemm;
  gemm.k = 0;
  gemm.a = nullptr;
  gemm.c = gemm.upload<float>({1, 2, 3, 4});
  gemm.beta = 2;
  CHECK_OK(gemm.run());
  CHECK_EQ(gemm.download(gemm.c, 4), Floats{2, 4, 6, 8});
}

TEST(tf32ModeLosesPrecision) {
  Gemm gemm;
  gemm.a = gemm.upload<float>({1 + 0x1p-12f, 0, 0, 0});
  CHECK_OK(gemm.run());
  CHECK_EQ(gemm.download(gemm.c, 1)[0], 5 + 0x5p-12f);
  CHECK_OK(cublasSetMathMode(gemm.handle, CUBLAS_TF32_TENSOR_OP_MATH));
  CHECK_OK(gemm.run());
  CHECK_EQ(gemm.download(gemm.c, 1)[0], 5.0f);
  CHECK_REFUSED(cublasSetMathMode(gemm.handle, cublasMath_t{77}), CUBLAS_STATUS_INVALID_VALUE,
                "math mode");
}

TEST(refusesBadArguments) {
  const Gemm good;
  auto with = [&](auto change) {
    Gemm gemm = good;
    change(gemm);
    return gemm.run();
  };
  constexpr auto invalid = CUBLAS_STATUS_INVALID_VALUE;
  CHECK_REFUSED(with([](Gemm& p) { p.m = -1; }), invalid, "negative");
  CHECK_REFUSED(with([](Gemm& p) { p.lda = 1; }), invalid, "leading dimension of A");
  CHECK_REFUSED(with([](Gemm& p) { p.ldc = 1; }), invalid, "leading dimension of C");
  CHECK_REFUSED(with([](Gemm& p) { p.op = cublasOperation_t{3}; }), invalid, "operation of A");
  CHECK_REFUSED(with([](Gemm& p) { p.compute = CUBLAS_COMPUTE_64F; }), CUBLAS_STATUS_NOT_SUPPORTED,
                "types");
  CHECK_REFUSED(with([](Gemm& p) { p.a = static_cast<char*>(p.a) + 2; }), invalid, "misaligned");
  CHECK_REFUSED(with([](Gemm& p) { p.lda = 3; }), invalid, "cublasGemmEx: A: ");
  CHECK_REFUSED(with([](Gemm& p) { p.c = p.b; }), invalid, "C overlaps B");
  CHECK_REFUSED(with([](Gemm& p) { p.free(p.b); }), invalid, "B: ", "freed");
}

TEST(batchesMayInterleaveButNotOverlap) {
  Gemm p;
  auto run = [&](int strideC) {
    return cublasGemmStridedBatchedEx(p.handle, p.op, p.op, 1, 2, 2, &p.alpha, p.a, p.type, 2, 1,
                                      p.b, p.type, 2, 0, &p.beta, p.c, p.type, 2, strideC, 2,
                                      p.compute, CUBLAS_GEMM_DEFAULT);
  };
  CHECK_OK(run(1));
  CHECK_EQ(p.download(p.c, 4), Floats{23, 34, 31, 46});
  CHECK_REFUSED(run(0), CUBLAS_STATUS_INVALID_VALUE, "overlap each other");
}

TEST(reportsAMatrixFreedUnderAQueuedGemm) {
  Gemm gemm;
  CHECK_OK(gemm.run());
  CUstream other = gemm.newStream();
  gemm.free(gemm.b, other);
  CHECK_OK(cuStreamSynchronize(other));
  CHECK(cuStreamSynchronize(gemm.stream) != CUDA_SUCCESS);
  CHECK_REPORT("cublasGemmEx", "freed");
}

TEST(usesAnAlignedWorkspaceUntilTheStreamIsSet) {
  Gemm gemm;
  float* workspace = gemm.upload(Floats(1024));
  CHECK_REFUSED(cublasSetWorkspace_v2(gemm.handle, workspace + 4, 256), CUBLAS_STATUS_INVALID_VALUE,
                "workspace", "256");
  CHECK_OK(cublasSetWorkspace_v2(gemm.handle, workspace, 4096));
  CHECK_OK(gemm.run());
  CHECK(std::isnan(gemm.download(workspace, 1)[0]));
  gemm.free(workspace);
  CHECK_REFUSED(gemm.run(), CUBLAS_STATUS_INVALID_VALUE, "workspace", "freed");
  CHECK_OK(cublasSetStream_v2(gemm.handle, gemm.stream));
  CHECK_OK(gemm.run());
}

TEST(needsItsOwnContextAndAStreamOfIt) {
  Gemm gemm;
  test::LibraryGpu other(1);
  CHECK_REFUSED(gemm.run(), CUBLAS_STATUS_EXECUTION_FAILED, "not current");
  gemm.use();
  CHECK_REFUSED(cublasSetStream_v2(gemm.handle, other.stream), CUBLAS_STATUS_INVALID_VALUE,
                "another context");
  CHECK_OK(cuStreamDestroy(gemm.stream));
  CHECK_REFUSED(gemm.run(), CUBLAS_STATUS_EXECUTION_FAILED, "destroyed");
  CHECK_OK(cuCtxSetCurrent(nullptr));
  CHECK_REFUSED(cublasCreate_v2(&gemm.handle), CUBLAS_STATUS_NOT_INITIALIZED, "no context");
}

TEST(reportsStaleAndLeakedHandles) {
  Gemm gemm;
  CHECK_EQ(cuEmulatorCounter("liveHandles"), 1);
  CHECK_OK(cublasDestroy_v2(gemm.handle));
  CHECK_EQ(cuEmulatorCounter("liveHandles"), 0);
  CHECK_REFUSED(gemm.run(), CUBLAS_STATUS_NOT_INITIALIZED, "use after destroy");
  CHECK_OK(cublasCreate_v2(&gemm.handle));
  CHECK_OK(cuDevicePrimaryCtxRelease(0));
  CHECK_REPORT("leak", "cuBLAS handle");
  CHECK_REFUSED(gemm.run(), CUBLAS_STATUS_NOT_INITIALIZED, "outlived");
}
