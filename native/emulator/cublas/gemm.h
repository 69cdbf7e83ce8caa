// A strided batched GEMM, C = alpha op(A) op(B) + beta C: its argument checks and its arithmetic.
#pragma once

#include <cstdint>

#include "abi.h"

namespace emulator::cublas {

/// A batch of column-major matrices. `rows` and `columns` are those of op(X).
struct Operand {
  const char* name;
  const void* address;
  cudaDataType type;
  cublasOperation_t op;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;

  bool transposed() const { return op != CUBLAS_OP_N; }
  int64_t storedRows() const { return transposed() ? columns : rows; }
  int64_t storedColumns() const { return transposed() ? rows : columns; }
  int64_t elementSize() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

  /// The bytes from the first element of one matrix to the end of its last element.
  size_t bytes() const {
    return static_cast<size_t>((storedColumns() - 1) * leading + storedRows()) * elementSize();
  }

  const void* matrix(int index) const {
    return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) +
                                         static_cast<uintptr_t>(stride) * index * elementSize());
  }
};

struct Gemm {
  Operand a;
  Operand b;
  Operand c;
  int batches;
  cublasComputeType_t compute;
  cublasGemmAlgo_t algorithm;
  double alpha = 0;
  double beta = 0;

  bool empty() const { return c.rows == 0 || c.columns == 0 || batches == 0; }
  bool readsInputs() const { return alpha != 0 && a.columns > 0; }
};

/// Refuses sizes, operations and types that cuBLAS does not accept.
void checkArguments(const Gemm& gemm);

/// Refuses matrices that work in the context of `place` cannot access, and a C that overlaps A, B
/// or itself.
void checkMemory(const Gemm& gemm, extension::Place place);

/// Computes the GEMM, after rounding the inputs to the lowest precision that the compute type
/// allows.
void multiply(const Gemm& gemm, extension::Execution& execution);

}  // namespace emulator::cublas
