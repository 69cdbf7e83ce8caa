// The part of cuBLAS's C interface that the stand-in implements.
#pragma once

#include <cuda.h>
#include <library_types.h>

#include "library.h"

using cublasHandle_t = struct cublasContext*;

enum cublasStatus_t : int {
  CUBLAS_STATUS_SUCCESS = 0,
  CUBLAS_STATUS_NOT_INITIALIZED = 1,
  CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7,
  CUBLAS_STATUS_ARCH_MISMATCH = 8,
  CUBLAS_STATUS_MAPPING_ERROR = 11,
  CUBLAS_STATUS_EXECUTION_FAILED = 13,
  CUBLAS_STATUS_INTERNAL_ERROR = 14,
  CUBLAS_STATUS_NOT_SUPPORTED = 15,
  CUBLAS_STATUS_LICENSE_ERROR = 16,
};

enum cublasOperation_t : int { CUBLAS_OP_N = 0, CUBLAS_OP_T = 1, CUBLAS_OP_C = 2 };

enum cublasGemmAlgo_t : int {
  CUBLAS_GEMM_DEFAULT = -1,
  CUBLAS_GEMM_ALGO23 = 23,
  CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99,
  CUBLAS_GEMM_ALGO15_TENSOR_OP = 115,
  CUBLAS_GEMM_AUTOTUNE = 999,
};

enum cublasMath_t : int {
  CUBLAS_DEFAULT_MATH = 0,
  CUBLAS_TENSOR_OP_MATH = 1,
  CUBLAS_PEDANTIC_MATH = 2,
  CUBLAS_TF32_TENSOR_OP_MATH = 3,
  CUBLAS_FP32_EMULATED_BF16X9_MATH = 4,
  CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH = 8,
  CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
};

enum cublasComputeType_t : int {
  CUBLAS_COMPUTE_32F = 68,
  CUBLAS_COMPUTE_32F_PEDANTIC = 69,
  CUBLAS_COMPUTE_64F = 70,
  CUBLAS_COMPUTE_64F_PEDANTIC = 71,
  CUBLAS_COMPUTE_32F_FAST_16F = 74,
  CUBLAS_COMPUTE_32F_FAST_16BF = 75,
  CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
};

EMULATOR_LIBRARY_API cublasStatus_t cublasCreate_v2(cublasHandle_t* handle);
EMULATOR_LIBRARY_API cublasStatus_t cublasDestroy_v2(cublasHandle_t handle);
EMULATOR_LIBRARY_API cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value);
EMULATOR_LIBRARY_API const char* cublasGetStatusName(cublasStatus_t status);
EMULATOR_LIBRARY_API const char* cublasGetStatusString(cublasStatus_t status);
EMULATOR_LIBRARY_API cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream);
EMULATOR_LIBRARY_API cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                                          size_t bytes);
EMULATOR_LIBRARY_API cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode);
EMULATOR_LIBRARY_API cublasStatus_t
cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m,
             int n, int k, const void* alpha, const void* a, cudaDataType aType, int lda,
             const void* b, cudaDataType bType, int ldb, const void* beta, void* c,
             cudaDataType cType, int ldc, cublasComputeType_t computeType, cublasGemmAlgo_t algo);
EMULATOR_LIBRARY_API cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType aType, int lda, long long strideA, const void* b,
    cudaDataType bType, int ldb, long long strideB, const void* beta, void* c, cudaDataType cType,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t algo);
