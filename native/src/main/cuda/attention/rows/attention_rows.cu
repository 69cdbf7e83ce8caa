// Kernels that work row by row: merging two partial results by their lse, delta = rowsum(dO * O),
// the gradient of the attention sinks, and quantizing KV cache pages to int8 and back.
#include "../element.cuh"
#include "../launch_shape.cuh"
#include "../params.cuh"
#include "int8_levels.cuh"

namespace ulysses4j {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;

// CudaRowOps.java writes this struct. Each kernel says what its four tensors are.
struct RowParams {
  Rows tensors[4];
  int64_t rows;
  int tokens, heads, dim;
  Element types[2];  // of the first two tensors
  int earlier;       // for quantize_rows: how many tokens the page already holds
};
static_assert(sizeof(RowParams) == 160);

// The row that this warp works on. Consecutive warps take consecutive heads, as in memory.
struct Row {
  int batch, token, head;
  bool exists;

  __device__ explicit Row(const RowParams& p) {
    int64_t index = int64_t{blockIdx.x} * kWarps + warp();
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
  // Only lane 0 reads the lse, because lane 0 overwrites it below while others might still read.
  float row_lse = __shfl_sync(kAllLanes, lane() == 0 ? *row.in<float>(lse) : 0, 0);
  float other_row_lse = *row.in<float>(other_lse);
  if (other_row_lse == -INFINITY) return;
  float ratio = expf(-fabsf(row_lse - other_row_lse));
  float larger = 1 / (1 + ratio);
  float weight = row_lse > other_row_lse ? larger : ratio * larger;
  float other_weight = row_lse > other_row_lse ? ratio * larger : larger;
  float* values = row.in<float>(out);
  for (int d = lane(); d < p.dim; d += kLanes) {
    values[d] = fmaf(values[d], weight, load(row.in(other_out), d, p.types[1]) * other_weight);
  }
  if (lane() == 0) *row.in<float>(lse) = fmaxf(row_lse, other_row_lse) + log1pf(ratio);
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

// Int8Rows.java explains the format and these constants. Int8Coder.java does the same on the CPU.
constexpr int kLargestCode = 127;
constexpr float kGrowth = 1.5f;

struct Grid {
  float center, step;

  __device__ float value_of(int code) const { return fmaf(step, code, center); }

  // If the step is 0, or the row's scale is 0 or NaN, the code is arbitrary and has no effect.
  __device__ int8_t code_of(float value) const {
    return max(-kLargestCode, min(kLargestCode, __float2int_rn((value - center) / step)));
  }
};

// Writes the scales of the new rows. The whole block must call it. All warps compute the profiles
// of a tile of new rows, and then warp 0 chooses their scales in order. It reads the page's earlier
// rows only until it finds one of the new row's kind.
__device__ inline void choose_scales(const RowParams& p, int batch, int head) {
  const Rows &values = p.tensors[0], &codes = p.tensors[1];
  const Rows &scales = p.tensors[2], &grids = p.tensors[3];
  constexpr int kTile = 256;
  __shared__ Profile rows[kTile];
  Kinds kinds(p.dim);
  int stored_read = 0;
  auto learn_stored = [&](int token) {
    if (!(load(scales.at(batch, token, head), 0, Element::kBf16) > 0)) return;
    auto element = [&](int d) {
      const Grid grid = {grids.at<float>(batch, 0, head)[d], grids.at<float>(batch, 1, head)[d]};
      return grid.value_of(codes.at<int8_t>(batch, token, head)[d]);
    };
    const Profile old = profile_of(element, p.dim);
    if (old.rms > 0 && !kinds.matching(old.peak)) kinds.add(old.peak, log2f(old.rms));
  };

  for (int first = 0; first < p.tokens; first += kTile) {
    const int count = min(kTile, p.tokens - first);
    for (int i = warp(); i < count; i += kWarps) {
      const char* row = values.at(batch, first + i, head);
      const Profile profile = profile_of([&](int d) { return load(row, d, p.types[0]); }, p.dim);
      if (lane() == 0) rows[i] = profile;
    }
    __syncthreads();
    for (int i = 0; i < count && warp() == 0; ++i) {
      const Profile row = rows[i];
      const int token = p.earlier + first + i;
      float scale = row.rms;
      if (row.rms > 0) {
        while (stored_read < p.earlier && !kinds.matching(row.peak)) learn_stored(stored_read++);
        if (!kinds.matching(row.peak)) kinds.add_new(rows + i, count - i, token);
        scale = kinds.scale_of(row);
      }
      if (lane() == 0) store(scales.at(batch, token, head), 0, Element::kBf16, scale);
    }
    __syncthreads();
  }
}

// A block works on one head of one batch row. It chooses the new rows' scales, and then each thread
// quantizes one channel of all the page's tokens.
extern "C" __global__ void __launch_bounds__(kThreads)
    quantize_rows(const __grid_constant__ RowParams p) {
  const Rows &values = p.tensors[0], &codes = p.tensors[1];
  const Rows &scales = p.tensors[2], &grids = p.tensors[3];
  const int batch = blockIdx.x / p.heads, head = blockIdx.x % p.heads;
  choose_scales(p, batch, head);
  const int d = threadIdx.x;
  if (d >= p.dim) return;

  auto scale = [&](int token) { return load(scales.at(batch, token, head), 0, Element::kBf16); };
  auto code = [&](int token) -> int8_t& { return codes.at<int8_t>(batch, token, head)[d]; };
  auto value = [&](int token) {
    return load(values.at(batch, token - p.earlier, head), d, p.types[0]) / scale(token);
  };
  const int end = p.earlier + p.tokens;
  float low = INFINITY, high = -INFINITY;
  auto include = [&](float x) {
    low = fminf(low, x);
    high = fmaxf(high, x);
  };
  for (int token = p.earlier; token < end; ++token) {
    if (scale(token) > 0) include(value(token));
  }

  float& center = grids.at<float>(batch, 0, head)[d];
  float& step = grids.at<float>(batch, 1, head)[d];
  const Grid old = p.earlier > 0 ? Grid{center, step} : Grid{0, 0};
  Grid grid = old;
  if (low < old.value_of(-kLargestCode) || high > old.value_of(kLargestCode)) {
    for (int token = 0; token < p.earlier; ++token) {
      if (scale(token) > 0) include(old.value_of(code(token)));
    }
    grid = {(low + high) / 2, fmaxf((high - low) / (2 * kLargestCode), kGrowth * old.step)};
    for (int token = 0; token < p.earlier; ++token) {
      code(token) = grid.code_of(old.value_of(code(token)));
    }
  }
  center = grid.center;
  step = grid.step;
  for (int token = p.earlier; token < end; ++token) code(token) = grid.code_of(value(token));
}

extern "C" __global__ void __launch_bounds__(kThreads)
    dequantize_rows(const __grid_constant__ RowParams p) {
  const auto& [values, codes, scales, grids] = p.tensors;
  const Row row(p);
  if (!row.exists) return;
  const float scale = load(row.in(scales), 0, Element::kBf16);
  const float* centers = grids.at<float>(row.batch, 0, row.head);
  const float* steps = grids.at<float>(row.batch, 1, row.head);
  for (int d = lane(); d < p.dim; d += kLanes) {
    const Grid grid = {centers[d], steps[d]};
    store(row.in(values), d, p.types[0], scale * grid.value_of(row.in<int8_t>(codes)[d]));
  }
}

// A block works on one head, and sums in a fixed order.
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

LAUNCH_SHAPE(merge_rows, kWarps, 0, kThreads, 0)
LAUNCH_SHAPE(delta_rows, kWarps, 0, kThreads, 0)
LAUNCH_SHAPE(dequantize_rows, kWarps, 0, kThreads, 0)
LAUNCH_SHAPE(quantize_rows, 0, 0, kThreads, 0)
LAUNCH_SHAPE(sink_gradient, 0, 0, kThreads, 0)

}  // namespace ulysses4j
