// The work on whole rows: merging partial results, delta, the sinks' gradient, and int8 pages.
#include "attention/element.cuh"
#include "attention/params.cuh"

namespace ulysses4j {

constexpr int kThreads = 256;

// CudaRowOps.java writes this struct. Each kernel names the four tensors in its own way.
struct RowParams {
  Rows tensors[4];
  int64_t rows;
  int tokens, heads, dim;
  Element types[2];  // of the first two tensors
};
static_assert(sizeof(RowParams) == 160);

// A warp's row. Heads run fastest, as they do in memory.
struct Row {
  int batch, token, head;
  bool exists;

  __device__ explicit Row(const RowParams& p) {
    int64_t index = int64_t{blockIdx.x} * (kThreads / kLanes) + warp();
    exists = index < p.rows;
    head = index % p.heads;
    token = index / p.heads % p.tokens;
    batch = index / p.heads / p.tokens;
  }

  template <typename T = char>
  __device__ T* in(const Rows& rows) const {
    return rows.at<T>(batch, token, head);
  }
};

extern "C" __global__ void __launch_bounds__(kThreads)
    merge_rows(const __grid_constant__ RowParams p) {
  const auto& [out, other_out, lse, other_lse] = p.tensors;
  const Row row(p);
  if (!row.exists) return;
  // One lane reads the lse, since the same lane overwrites it.
  float mine = __shfl_sync(kAllLanes, lane() == 0 ? *row.in<float>(lse) : 0, 0);
  float theirs = *row.in<float>(other_lse);
  if (theirs == -INFINITY) return;
  float ratio = expf(-fabsf(mine - theirs));
  float larger = 1 / (1 + ratio);
  float weight = mine > theirs ? larger : ratio * larger;
  float other_weight = mine > theirs ? ratio * larger : larger;
  float* values = row.in<float>(out);
  for (int d = lane(); d < p.dim; d += kLanes) {
    values[d] = fmaf(values[d], weight, load(row.in(other_out), d, p.types[1]) * other_weight);
  }
  if (lane() == 0) *row.in<float>(lse) = fmaxf(mine, theirs) + log1pf(ratio);
}

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_rows(const __grid_constant__ RowParams p) {
  const Rows &out = p.tensors[0], &dout = p.tensors[1], &delta = p.tensors[2];
  const Row row(p);
  if (!row.exists) return;
  float sum = 0;
  for (int d = lane(); d < p.dim; d += kLanes) {
    sum = fmaf(load(row.in(out), d, p.types[0]), load(row.in(dout), d, p.types[1]), sum);
  }
  sum = sum_of_lanes<kLanes>(sum);
  if (lane() == 0) *row.in<float>(delta) = sum;
}

constexpr float kLargestCode = 127;

extern "C" __global__ void __launch_bounds__(kThreads)
    quantize_rows(const __grid_constant__ RowParams p) {
  const Rows &values = p.tensors[0], &codes = p.tensors[1], &scales = p.tensors[2];
  const Row row(p);
  if (!row.exists) return;
  // Magnitudes are compared as integers, where NaN is the largest, so that it reaches the scale.
  unsigned bits = 0;
  for (int d = lane(); d < p.dim; d += kLanes) {
    bits = max(bits, __float_as_uint(load(row.in(values), d, p.types[0])) & 0x7fffffff);
  }
  float largest = across_lanes<kLanes>(__uint_as_float(bits), [](float a, float b) {
    return __float_as_uint(a) > __float_as_uint(b) ? a : b;
  });
  for (int d = lane(); d < p.dim; d += kLanes) {
    float code = load(row.in(values), d, p.types[0]) / largest * kLargestCode;
    row.in<int8_t>(codes)[d] = __float2int_rn(code);  // 0 / 0 gives the code 0
  }
  if (lane() == 0) *row.in<float>(scales) = largest / kLargestCode;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    dequantize_rows(const __grid_constant__ RowParams p) {
  const Rows &values = p.tensors[0], &codes = p.tensors[1], &scales = p.tensors[2];
  const Row row(p);
  if (!row.exists) return;
  for (int d = lane(); d < p.dim; d += kLanes) {
    store(row.in(values), d, p.types[0], row.in<int8_t>(codes)[d] * *row.in<float>(scales));
  }
}

// A block for each head, which sums in a fixed order.
extern "C" __global__ void __launch_bounds__(kThreads)
    sink_gradient(const __grid_constant__ RowParams p) {
  const auto& [dsinks, sinks, lse, delta] = p.tensors;
  __shared__ double sums[kThreads];
  const int head = blockIdx.x;
  const float sink = *sinks.at<float>(0, 0, head);
  double sum = 0;
  for (int64_t i = threadIdx.x; i < p.rows / p.heads && sink != -INFINITY; i += kThreads) {
    int batch = i / p.tokens;
    int token = i % p.tokens;
    sum -= expf(sink - *lse.at<float>(batch, token, head)) * *delta.at<float>(batch, token, head);
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 1; i < kThreads; ++i) sum += sums[i];
    *dsinks.at<float>(0, 0, head) = static_cast<float>(sum);
  }
}

}  // namespace ulysses4j
