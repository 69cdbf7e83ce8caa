// The entry points of the cuBLAS stand-in, and the state of its handles.
#include <algorithm>
#include <cstring>
#include <mutex>

#include "gemm.h"

namespace emulator::cublas {
namespace {

using library::refuse;

constexpr size_t kWorkspaceAlignment = 256;
constexpr size_t kOverwrittenBytes = 4096;
constexpr int kVersion[] = {13, 0, 0};

struct Handle {
  extension::Place place;
  CUstream stream = nullptr;
  void* workspace = nullptr;
  size_t workspaceBytes = 0;
  int math = CUBLAS_DEFAULT_MATH;
};

std::mutex mutex;
auto& handles = *new library::HandleTable<cublasHandle_t, Handle>(
    "cuBLAS handle", 0x6b1a500000000000, CUBLAS_STATUS_NOT_INITIALIZED);

template <typename Body>
cublasStatus_t call(const char* name, Body body) {
  std::lock_guard lock(mutex);
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const library::Refusal& refusal) {
    if (!refusal.reason.empty()) extension::report(text(name, ": ", refusal.reason));
    return static_cast<cublasStatus_t>(refusal.status);
  } catch (const std::bad_alloc&) {
    return CUBLAS_STATUS_ALLOC_FAILED;
  }
}

void requireLiveContext(const Handle& handle) {
  if (!extension::placeOf(nullptr, handle.place.context)) {
    refuse(CUBLAS_STATUS_NOT_INITIALIZED, "the handle has outlived its context");
  }
}

/// Returns the handle's state. Fails the call unless the handle's context is current on this
/// thread.
Handle& use(cublasHandle_t key) {
  Handle& handle = *handles.get(key);
  requireLiveContext(handle);
  auto current = extension::currentPlace();
  if (!current || current->context != handle.place.context) {
    refuse(CUBLAS_STATUS_EXECUTION_FAILED, "the handle's context, on device ", handle.place.device,
           ", is not current on this thread");
  }
  return handle;
}

void requireStream(const Handle& handle, CUstream stream, cublasStatus_t status) {
  auto place = extension::placeOf(stream, handle.place.context);
  if (!place) refuse(status, "the stream ", stream, " is destroyed or unknown");
  if (place->context != handle.place.context)
    refuse(status, "the stream ", stream, " belongs to another context than the handle");
}

void requireWorkspace(const Handle& handle, const void* workspace, size_t bytes) {
  library::requireArray(CUBLAS_STATUS_INVALID_VALUE, handle.place, "the workspace", workspace,
                        bytes, kWorkspaceAlignment);
}

double readScalar(const char* name, const void* scalar, const Gemm& gemm) {
  if (scalar == nullptr) refuse(CUBLAS_STATUS_INVALID_VALUE, name, " is NULL");
  if (extension::deviceOf(scalar))
    refuse(CUBLAS_STATUS_INVALID_VALUE, name, " is device memory, but the pointer mode is host");
  return gemm.c.type == CUDA_R_64F ? *static_cast<const double*>(scalar)
                                   : *static_cast<const float*>(scalar);
}

/// The compute type to use. Where the math mode allows lower precision, the stand-in always uses
/// it.
cublasComputeType_t effectiveCompute(const Gemm& gemm, int math) {
  if (gemm.compute != CUBLAS_COMPUTE_32F || gemm.a.type != CUDA_R_32F) return gemm.compute;
  if (math == CUBLAS_TF32_TENSOR_OP_MATH) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return math == CUBLAS_TENSOR_OP_MATH ? CUBLAS_COMPUTE_32F_FAST_16F : gemm.compute;
}

/// Overwrites the start of the workspace. This exposes a workspace that is freed too early, or that
/// also holds other data.
bool overwriteWorkspace(const Handle& handle, extension::Execution& execution) {
  std::byte* bytes = execution.resolve(handle.workspace, handle.workspaceBytes, kWorkspaceAlignment,
                                       "the workspace");
  if (bytes != nullptr)
    std::memset(bytes, 0xff, std::min(handle.workspaceBytes, kOverwrittenBytes));
  return bytes != nullptr;
}

cublasStatus_t queueGemm(const char* name, cublasHandle_t key, Gemm gemm, const void* alpha,
                         const void* beta) {
  return call(name, [&] {
    const Handle& handle = use(key);
    checkArguments(gemm);
    gemm.alpha = readScalar("alpha", alpha, gemm);
    gemm.beta = readScalar("beta", beta, gemm);
    gemm.compute = effectiveCompute(gemm, handle.math);
    requireStream(handle, handle.stream, CUBLAS_STATUS_EXECUTION_FAILED);
    if (gemm.empty()) return;
    checkMemory(gemm, handle.place);
    requireWorkspace(handle, handle.workspace, handle.workspaceBytes);
    auto run = [gemm, handle](extension::Execution& execution) {
      if (overwriteWorkspace(handle, execution)) multiply(gemm, execution);
    };
    if (extension::enqueue(handle.place.context, {handle.stream}, {name, run}) != CUDA_SUCCESS) {
      refuse(CUBLAS_STATUS_EXECUTION_FAILED, "");
    }
  });
}

struct StatusText {
  const char* name;
  const char* meaning;
};

StatusText describe(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return {"CUBLAS_STATUS_SUCCESS", "success"};
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return {"CUBLAS_STATUS_NOT_INITIALIZED", "the library was not initialized"};
    case CUBLAS_STATUS_ALLOC_FAILED:
      return {"CUBLAS_STATUS_ALLOC_FAILED", "an allocation failed"};
    case CUBLAS_STATUS_INVALID_VALUE:
      return {"CUBLAS_STATUS_INVALID_VALUE", "an unsupported value was passed"};
    case CUBLAS_STATUS_ARCH_MISMATCH:
      return {"CUBLAS_STATUS_ARCH_MISMATCH", "the device lacks a required feature"};
    case CUBLAS_STATUS_MAPPING_ERROR:
      return {"CUBLAS_STATUS_MAPPING_ERROR", "GPU memory could not be accessed"};
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return {"CUBLAS_STATUS_EXECUTION_FAILED", "the launch failed"};
    case CUBLAS_STATUS_INTERNAL_ERROR:
      return {"CUBLAS_STATUS_INTERNAL_ERROR", "an internal operation failed"};
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return {"CUBLAS_STATUS_NOT_SUPPORTED", "the request is not supported"};
    case CUBLAS_STATUS_LICENSE_ERROR:
      return {"CUBLAS_STATUS_LICENSE_ERROR", "the license check failed"};
  }
  return {"unrecognized status", "unrecognized status"};
}

}  // namespace
}  // namespace emulator::cublas

using namespace emulator;
using namespace emulator::cublas;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return call(__func__, [&] {
    if (handle == nullptr) refuse(CUBLAS_STATUS_INVALID_VALUE, "the result pointer is NULL");
    auto place = extension::currentPlace();
    if (!place) refuse(CUBLAS_STATUS_NOT_INITIALIZED, "no context is current on this thread");
    *handle = handles.add(std::make_shared<Handle>(Handle{*place}));
  });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return call(__func__, [&] {
    // A handle whose context is gone can never be destroyed properly, so it is removed even though
    // the call fails.
    std::shared_ptr<Handle> state = handles.get(handle);
    if (extension::placeOf(nullptr, state->place.context)) use(handle);
    handles.remove(handle);
    requireLiveContext(*state);
  });
}

cublasStatus_t cublasGetProperty(libraryPropertyType type, int* value) {
  return call(__func__, [&] {
    int index = type;
    if (index < MAJOR_VERSION || index > PATCH_LEVEL)
      refuse(CUBLAS_STATUS_INVALID_VALUE, index, " is not a property");
    if (value == nullptr) refuse(CUBLAS_STATUS_INVALID_VALUE, "the result pointer is NULL");
    *value = kVersion[index];
  });
}

const char* cublasGetStatusName(cublasStatus_t status) { return describe(status).name; }

const char* cublasGetStatusString(cublasStatus_t status) { return describe(status).meaning; }

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, CUstream stream) {
  return call(__func__, [&] {
    Handle& state = use(handle);
    requireStream(state, stream, CUBLAS_STATUS_INVALID_VALUE);
    state.stream = stream;
    state.workspace = nullptr;
    state.workspaceBytes = 0;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  return call(__func__, [&] {
    Handle& state = use(handle);
    requireWorkspace(state, workspace, bytes);
    state.workspace = workspace;
    state.workspaceBytes = bytes;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return call(__func__, [&] {
    Handle& state = use(handle);
    int math = mode & ~(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION |
                        CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH);
    if (math < CUBLAS_DEFAULT_MATH || math > CUBLAS_FP32_EMULATED_BF16X9_MATH)
      refuse(CUBLAS_STATUS_INVALID_VALUE, mode, " is not a math mode");
    state.math = math;
  });
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType aType, int lda, const void* b,
                            cudaDataType bType, int ldb, const void* beta, void* c,
                            cudaDataType cType, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
  Operand left{"A", a, aType, transa, m, k, lda, 0};
  Operand right{"B", b, bType, transb, k, n, ldb, 0};
  Operand result{"C", c, cType, CUBLAS_OP_N, m, n, ldc, 0};
  return queueGemm(__func__, handle, {left, right, result, 1, computeType, algo}, alpha, beta);
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType aType,
                                          int lda, long long strideA, const void* b,
                                          cudaDataType bType, int ldb, long long strideB,
                                          const void* beta, void* c, cudaDataType cType, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  Operand left{"A", a, aType, transa, m, k, lda, strideA};
  Operand right{"B", b, bType, transb, k, n, ldb, strideB};
  Operand result{"C", c, cType, CUBLAS_OP_N, m, n, ldc, strideC};
  return queueGemm(__func__, handle, {left, right, result, batchCount, computeType, algo}, alpha,
                   beta);
}
