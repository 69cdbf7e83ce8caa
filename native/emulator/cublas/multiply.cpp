#include <algorithm>
#include <type_traits>
#include <vector>

#include "gemm.h"
#include "narrow_float.h"

namespace emulator::cublas {
namespace {

using library::Bfloat16;
using library::Half;

float roundInput(float value, cublasComputeType_t compute) {
  switch (compute) {
    case CUBLAS_COMPUTE_32F_FAST_16F:
      return static_cast<float>(Half(value));
    case CUBLAS_COMPUTE_32F_FAST_16BF:
      return static_cast<float>(Bfloat16(value));
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return std::isnan(value)
                 ? value
                 : library::floatOf(library::roundOff(library::bitsOf(value), 13) << 13);
    default:
      return value;
  }
}

double roundInput(double value, cublasComputeType_t) { return value; }

template <typename Element>
Element* resolve(const Operand& x, int batch, extension::Execution& execution) {
  return reinterpret_cast<Element*>(
      execution.resolve(x.matrix(batch), x.bytes(), sizeof(Element), x.name));
}

/// op(X) as a dense column-major matrix.
template <typename Sum, typename In>
std::vector<Sum> unpack(const Operand& x, const In* stored, cublasComputeType_t compute) {
  std::vector<Sum> dense(x.rows * x.columns);
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t i = 0; i < x.rows; ++i) {
      In element = stored[x.transposed() ? i * x.leading + j : j * x.leading + i];
      dense[j * x.rows + i] = roundInput(static_cast<Sum>(element), compute);
    }
  }
  return dense;
}

template <typename Sum>
void addScaled(Sum* __restrict sums, const Sum* __restrict column, Sum scale, int64_t count) {
  // A fixed trip count lets the compiler use vectors at -O2.
  constexpr int kBlock = 8;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int lane = 0; lane < kBlock; ++lane) sums[i + lane] += column[i + lane] * scale;
  }
  for (; i < count; ++i) sums[i] += column[i] * scale;
}

template <typename In, typename Out>
void multiplyAs(const Gemm& gemm, extension::Execution& execution) {
  using Sum = std::conditional_t<std::is_same_v<In, double>, double, float>;
  const int64_t m = gemm.c.rows;
  const int64_t k = gemm.readsInputs() ? gemm.a.columns : 0;
  std::vector<Sum> a, b, sums(m);
  for (int batch = 0; batch < gemm.batches; ++batch) {
    if (k > 0) {
      const In* storedA = resolve<In>(gemm.a, batch, execution);
      const In* storedB = storedA ? resolve<In>(gemm.b, batch, execution) : nullptr;
      if (storedB == nullptr) return;
      a = unpack<Sum>(gemm.a, storedA, gemm.compute);
      b = unpack<Sum>(gemm.b, storedB, gemm.compute);
    }
    Out* c = resolve<Out>(gemm.c, batch, execution);
    if (c == nullptr) return;
    for (int64_t j = 0; j < gemm.c.columns; ++j) {
      std::fill(sums.begin(), sums.end(), Sum{0});
      for (int64_t l = 0; l < k; ++l) addScaled(sums.data(), &a[l * m], b[j * k + l], m);
      Out* column = c + j * gemm.c.leading;
      for (int64_t i = 0; i < m; ++i) {
        Sum result = static_cast<Sum>(gemm.alpha) * sums[i];
        if (gemm.beta != 0) result += static_cast<Sum>(gemm.beta) * static_cast<Sum>(column[i]);
        column[i] = static_cast<Out>(result);
      }
    }
    execution.noteProgress();
  }
}

}  // namespace

void multiply(const Gemm& gemm, extension::Execution& execution) {
  bool widens = gemm.c.type == CUDA_R_32F;
  switch (gemm.a.type) {
    case CUDA_R_16F:
      return widens ? multiplyAs<Half, float>(gemm, execution)
                    : multiplyAs<Half, Half>(gemm, execution);
    case CUDA_R_16BF:
      return widens ? multiplyAs<Bfloat16, float>(gemm, execution)
                    : multiplyAs<Bfloat16, Bfloat16>(gemm, execution);
    case CUDA_R_64F:
      return multiplyAs<double, double>(gemm, execution);
    default:
      return multiplyAs<float, float>(gemm, execution);
  }
}

}  // namespace emulator::cublas
