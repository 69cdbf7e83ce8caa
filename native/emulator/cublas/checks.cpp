#include <algorithm>
#include <vector>

#include "gemm.h"

namespace emulator::cublas {
namespace {

using library::refuse;

void checkLayout(const Operand& x) {
  if (x.op < CUBLAS_OP_N || x.op > CUBLAS_OP_C) {
    refuse(CUBLAS_STATUS_INVALID_VALUE, "the operation of ", x.name, " is ", x.op,
           ", not N, T or C");
  }
  if (int64_t least = std::max<int64_t>(1, x.storedRows()); x.leading < least) {
    refuse(CUBLAS_STATUS_INVALID_VALUE, "the leading dimension of ", x.name, " is ", x.leading,
           ", but must be at least ", least);
  }
}

bool supportsTypes(const Gemm& gemm) {
  cudaDataType in = gemm.a.type;
  cudaDataType out = gemm.c.type;
  if (gemm.b.type != in) return false;
  switch (gemm.compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return (in == CUDA_R_32F || in == CUDA_R_16F || in == CUDA_R_16BF) &&
             (out == in || out == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return in == CUDA_R_32F && out == in;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return in == CUDA_R_64F && out == in;
  }
  return false;
}

bool isAlgorithm(cublasGemmAlgo_t algorithm) {
  return (algorithm >= CUBLAS_GEMM_DEFAULT && algorithm <= CUBLAS_GEMM_ALGO23) ||
         (algorithm >= CUBLAS_GEMM_DEFAULT_TENSOR_OP &&
          algorithm <= CUBLAS_GEMM_ALGO15_TENSOR_OP) ||
         algorithm == CUBLAS_GEMM_AUTOTUNE;
}

/// Calls `visit(start, end)` with the address range of each stored column. Overlap is checked by
/// column, because matrices may interleave without overlapping.
template <typename Visit>
void forEachColumn(const Operand& x, int batches, Visit visit) {
  for (int batch = 0; batch < batches; ++batch) {
    auto start = reinterpret_cast<uintptr_t>(x.matrix(batch));
    for (int64_t column = 0; column < x.storedColumns(); ++column) {
      visit(start, start + x.storedRows() * x.elementSize());
      start += x.leading * x.elementSize();
    }
  }
}

void checkOverlap(const Gemm& gemm) {
  std::vector<std::pair<uintptr_t, uintptr_t>> written;
  forEachColumn(gemm.c, gemm.batches,
                [&](uintptr_t start, uintptr_t end) { written.emplace_back(start, end); });
  std::sort(written.begin(), written.end());
  for (size_t i = 1; i < written.size(); ++i) {
    if (written[i].first < written[i - 1].second) {
      refuse(CUBLAS_STATUS_INVALID_VALUE, "the matrices of C overlap each other at a stride of ",
             gemm.c.stride);
    }
  }
  if (!gemm.readsInputs()) return;
  for (const Operand* input : {&gemm.a, &gemm.b}) {
    forEachColumn(*input, gemm.batches, [&](uintptr_t start, uintptr_t end) {
      auto next = std::partition_point(written.begin(), written.end(),
                                       [&](const auto& column) { return column.second <= start; });
      if (next != written.end() && next->first < end)
        refuse(CUBLAS_STATUS_INVALID_VALUE, "C overlaps ", input->name);
    });
  }
}

}  // namespace

void checkArguments(const Gemm& gemm) {
  if (gemm.c.rows < 0 || gemm.c.columns < 0 || gemm.a.columns < 0 || gemm.batches < 0) {
    refuse(CUBLAS_STATUS_INVALID_VALUE, "a size is negative: m ", gemm.c.rows, ", n ",
           gemm.c.columns, ", k ", gemm.a.columns, ", batch count ", gemm.batches);
  }
  for (const Operand* x : {&gemm.a, &gemm.b, &gemm.c}) checkLayout(*x);
  if (!isAlgorithm(gemm.algorithm))
    refuse(CUBLAS_STATUS_INVALID_VALUE, gemm.algorithm, " is not an algorithm");
  if (!supportsTypes(gemm)) {
    refuse(CUBLAS_STATUS_NOT_SUPPORTED, "unsupported types: A ", gemm.a.type, ", B ", gemm.b.type,
           ", C ", gemm.c.type, ", compute type ", gemm.compute);
  }
}

void checkMemory(const Gemm& gemm, extension::Place place) {
  for (const Operand* x : {&gemm.a, &gemm.b, &gemm.c}) {
    if (x != &gemm.c && !gemm.readsInputs()) continue;
    for (int batch = 0; batch < gemm.batches; ++batch) {
      library::requireArray(CUBLAS_STATUS_INVALID_VALUE, place, x->name, x->matrix(batch),
                            x->bytes(), x->elementSize());
    }
  }
  checkOverlap(gemm);
}

}  // namespace emulator::cublas
