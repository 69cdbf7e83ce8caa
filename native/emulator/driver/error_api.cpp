// Error names and the driver's version, which work before cuInit.
#include "machine.h"

namespace {

struct Status {
  CUresult result;
  const char* name;
  const char* meaning;
};

#define STATUS(result, meaning) {result, #result, meaning}
constexpr Status kStatuses[] = {
    STATUS(CUDA_SUCCESS, "no error"),
    STATUS(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    STATUS(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized"),
    STATUS(CUDA_ERROR_DEINITIALIZED, "the driver is shutting down"),
    STATUS(CUDA_ERROR_STUB_LIBRARY, "the driver is a stub"),
    STATUS(CUDA_ERROR_DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    STATUS(CUDA_ERROR_NO_DEVICE, "there is no device"),
    STATUS(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    STATUS(CUDA_ERROR_INVALID_IMAGE, "invalid kernel image"),
    STATUS(CUDA_ERROR_INVALID_CONTEXT, "invalid context"),
    STATUS(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image suits the device"),
    STATUS(CUDA_ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error"),
    STATUS(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "the devices cannot be peers"),
    STATUS(CUDA_ERROR_INVALID_PTX, "invalid PTX"),
    STATUS(CUDA_ERROR_NVLINK_UNCORRECTABLE, "uncorrectable NVLink error"),
    STATUS(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, "the PTX compiler is missing"),
    STATUS(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    STATUS(CUDA_ERROR_INVALID_SOURCE, "invalid kernel source"),
    STATUS(CUDA_ERROR_FILE_NOT_FOUND, "file not found"),
    STATUS(CUDA_ERROR_OPERATING_SYSTEM, "an operating system call failed"),
    STATUS(CUDA_ERROR_INVALID_HANDLE, "invalid handle"),
    STATUS(CUDA_ERROR_ILLEGAL_STATE, "the resource is in the wrong state"),
    STATUS(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    STATUS(CUDA_ERROR_NOT_READY, "the work has not finished"),
    STATUS(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal memory access"),
    STATUS(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    STATUS(CUDA_ERROR_LAUNCH_TIMEOUT, "the work timed out"),
    STATUS(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    STATUS(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access is not enabled"),
    STATUS(CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE, "the primary context is active"),
    STATUS(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was destroyed"),
    STATUS(CUDA_ERROR_ASSERT, "a device-side assertion failed"),
    STATUS(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the host memory is already registered"),
    STATUS(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the host memory is not registered"),
    STATUS(CUDA_ERROR_HARDWARE_STACK_ERROR, "device stack error"),
    STATUS(CUDA_ERROR_ILLEGAL_INSTRUCTION, "illegal instruction"),
    STATUS(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    STATUS(CUDA_ERROR_INVALID_ADDRESS_SPACE, "wrong address space"),
    STATUS(CUDA_ERROR_INVALID_PC, "invalid program counter"),
    STATUS(CUDA_ERROR_LAUNCH_FAILED, "the launch failed"),
    STATUS(CUDA_ERROR_NOT_PERMITTED, "operation not permitted"),
    STATUS(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    STATUS(CUDA_ERROR_SYSTEM_NOT_READY, "the system is not ready"),
    STATUS(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, "the display and CUDA drivers do not match"),
    STATUS(CUDA_ERROR_TIMEOUT, "the wait timed out"),
    STATUS(CUDA_ERROR_EXTERNAL_DEVICE, "an external device failed"),
    STATUS(CUDA_ERROR_INVALID_CLUSTER_SIZE, "invalid cluster size"),
    STATUS(CUDA_ERROR_UNKNOWN, "unknown error"),
};
#undef STATUS

CUresult describe(CUresult result, const char* Status::* field, const char** answer) {
  if (answer == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *answer = nullptr;
  for (const Status& status : kStatuses) {
    if (status.result == result) *answer = status.*field;
  }
  return *answer ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuGetErrorName(CUresult result, const char** name) {
  return describe(result, &Status::name, name);
}

CUresult cuGetErrorString(CUresult result, const char** meaning) {
  return describe(result, &Status::meaning, meaning);
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = emulator::kDriverVersion;
  return CUDA_SUCCESS;
}
