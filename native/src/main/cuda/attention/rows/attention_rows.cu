// The work on whole rows: merging partial results, delta, the sinks' gradient, and int8 pages.
#include "attention/element.cuh"
#include "attention/int8_levels.cuh"
#include "attention/params.cuh"

namespace ulysses4j {

constexpr int kThreads = 256;

// CudaRowOps.java writes this struct. Each kernel names the four tensors in its own way.
struct RowParams {
  Rows tensors[4];
  int64_t rows;
  int tokens, heads, dim;
  Element types[2];  // of the first two tensors
  int earlier;       // for quantize_rows: the tokens that the page has before these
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

// Int8Rows.java explains the format and these constants. Int8Coder.java is the CPU's twin.
constexpr int kLargestCode = 127;
constexpr float kGrowth = 1.5f;

struct Grid {
  float center, step;

  __device__ float value_of(int code) const { return fmaf(step, code, center); }

  // Any code serves under a step of 0, and for a row whose scale is 0 or NaN.
  __device__ int8_t code_of(float value) const {
    return max(-kLargestCode, min(kLargestCode, __float2int_rn((value - center) / step)));
  }
};

// For a whole block. Its warps profile a tile of new rows, and then the first goes through them in
// order. It reads the page's earlier rows only until it finds a new row's kind.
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
    for (int i = warp(); i < count; i += kThreads / kLanes) {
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

// A block for each head of a batch row. Its warps find the new rows' scales, and then each thread
// takes one channel down the page.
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
