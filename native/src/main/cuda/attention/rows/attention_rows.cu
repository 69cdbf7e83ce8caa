// Kernels that work row by row: merging two partial results by their lse, delta = rowsum(dO * O),
// the gradient of the attention sinks, and quantizing KV cache pages to int8 and back.
#include "../launch_shape.cuh"
#include "../softmax.cuh"
#include "int8_pages.cuh"
#include "row_params.cuh"

namespace ulysses4j {

extern "C" __global__ void __launch_bounds__(kThreads)
    merge_rows(const __grid_constant__ RowParams p) {
  const auto& [output, other_output, lse, other_lse] = p.tensors;
  const Row row(p, blockIdx.x);
  const float row_lse = row.exists ? *row.of<float>(lse) : 0;
  const float other_row_lse = row.exists ? *row.of<float>(other_lse) : -INFINITY;
  __syncwarp();  // the leader overwrites the lse that its team reads
  if (other_row_lse == -INFINITY) return;
  const MergeWeights merge(row_lse, other_row_lse);
  for_each_element(
      Team{kTeamSize}, p.dim,
      [&](int, float& x, float other) { x = fmaf(x, merge.first, other * merge.second); },
      in_out(Floats(row.of(output))), in(Floats(row.of(other_output), p.types[1])));
  if (row.is_leader()) *row.of<float>(lse) = merge.lse;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    delta_rows(const __grid_constant__ RowParams p) {
  const Rows &output = p.tensors[0], &dout = p.tensors[1], &delta = p.tensors[2];
  const Row row(p, blockIdx.x);
  float sum = 0;
  for_each_element(
      Team{kTeamSize}, row.exists ? p.dim : 0,
      // Padding has an output of 0, and its dO may hold anything.
      [&](int, float a, float b) { sum = a == 0 ? sum : fmaf(a, b, sum); },
      in(Floats(row.of(output), p.types[0])), in(Floats(row.of(dout), p.types[1])));
  sum = sum_of_lanes<kTeamSize>(sum);
  if (row.is_leader()) *row.of<float>(delta) = sum;
}

// A thread takes one row. A row that sees no key has an lse of -inf, and takes no gradient.
extern "C" __global__ void __launch_bounds__(kThreads)
    subtract_lse_gradient(const __grid_constant__ RowParams p) {
  const Rows &delta = p.tensors[0], &lse = p.tensors[1], &dlse = p.tensors[2];
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (index >= p.rows) return;
  const int token = index % p.tokens, head = index / p.tokens % p.heads;
  const int batch = index / p.tokens / p.heads;
  if (*lse.at<float>(batch, token, head) != -INFINITY) {
    *delta.at<float>(batch, token, head) -= *dlse.at<float>(batch, token, head);
  }
}

// The span of one head's lse or delta, from some token on. The tokens may have any stride.
struct Statistics : Floats {
  int64_t stride;

  __device__ Statistics(const Rows& rows, int batch, int token, int head)
      : Floats(rows.at(batch, token, head)), stride(rows.token_stride) {}

  __device__ bool takes_vectors() const {
    return stride == sizeof(float) && Floats::takes_vectors();
  }

  template <int kWidth>
  __device__ Bits<kWidth> load(int at) const {
    return Floats(data + at * stride).load<kWidth>(0);
  }
};

// The tokens that a block of sink_gradient_parts reads at a time.
constexpr int kSinkTile = 2 * kVector * kThreads;

// Gives all lanes the warp's sum.
__device__ inline double sum_of_warp(double x) {
  for (int step = 1; step < kLanes; step *= 2) x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

// Each head has the same number of blocks, which take its tiles in turn. A block writes its sum to
// `parts`, which is [1, blocks of a head, heads]. Every sum has a fixed order.
extern "C" __global__ void __launch_bounds__(kThreads)
    sink_gradient_parts(const __grid_constant__ RowParams p) {
  const auto& [parts, sinks, lse, delta] = p.tensors;
  const int head = blockIdx.x % p.heads, part = blockIdx.x / p.heads;
  const int tiles_of_row = (p.tokens + kSinkTile - 1) / kSinkTile;
  const float sink = *sinks.at<float>(0, 0, head);
  const int64_t tiles =
      p.rows == 0 || sink == -INFINITY ? 0 : p.rows / p.heads / p.tokens * tiles_of_row;
  double sum = 0;
  for (int64_t tile = part; tile < tiles; tile += gridDim.x / p.heads) {
    const int batch = tile / tiles_of_row, token = tile % tiles_of_row * kSinkTile;
    for_each_element(
        Team{kThreads}, min(kSinkTile, p.tokens - token),
        [&](int, float row_lse, float row_delta) {
          // A query that sees only its sink may be padding, whose dlse may hold anything.
          if (row_lse != sink || isfinite(row_delta)) sum -= expf(sink - row_lse) * row_delta;
        },
        in(Statistics(lse, batch, token, head)), in(Statistics(delta, batch, token, head)));
  }
  __shared__ double of_warps[kThreads / kLanes];
  sum = sum_of_warp(sum);
  if (lane() == 0) of_warps[warp()] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 1; i < kThreads / kLanes; ++i) sum += of_warps[i];
    *parts.at<float>(0, part, head) = static_cast<float>(sum);
  }
}

// A block of one warp adds up one head's parts, of which there are p.tokens.
extern "C" __global__ void __launch_bounds__(kLanes)
    sink_gradient(const __grid_constant__ RowParams p) {
  const Rows &dsinks = p.tensors[0], &parts = p.tensors[1];
  double sum = 0;
  for (int part = lane(); part < p.tokens; part += kLanes) {
    sum += *parts.at<float>(0, part, blockIdx.x);
  }
  sum = sum_of_warp(sum);
  if (lane() == 0) *dsinks.at<float>(0, 0, blockIdx.x) = static_cast<float>(sum);
}

// One page has too few rows to fill a GPU, so a launch converts as many as fit 4 KiB of parameters.
// Each gets the same number of blocks. CudaRowOps.java writes this struct.
struct Conversions {
  int blocks_each;
  RowParams pages[24];
};
static_assert(sizeof(Conversions) == 8 + 24 * sizeof(RowParams));

// A block works on one head of one batch row of a page. It would spill registers if more than two
// blocks shared an SM.
extern "C" __global__ void __launch_bounds__(kThreads, 2)
    quantize_rows(const __grid_constant__ Conversions all) {
  const RowParams& p = all.pages[blockIdx.x / all.blocks_each];
  const int block = blockIdx.x % all.blocks_each;
  if (int64_t{block} * p.tokens >= p.rows) return;
  const Int8Head page(p, block / p.heads, block % p.heads);
  page.choose_scales();
  page.fit_grids();
  for (int i = team_index(); i < p.tokens; i += kTeams) page.quantize(i);
}

extern "C" __global__ void __launch_bounds__(kThreads)
    dequantize_rows(const __grid_constant__ Conversions all) {
  const RowParams& p = all.pages[blockIdx.x / all.blocks_each];
  const Row row(p, blockIdx.x % all.blocks_each);
  if (row.exists) Int8Head(p, row.batch, row.head).dequantize(row.token);
}

LAUNCH_SHAPE(merge_rows, kTeams, 0, kThreads, 0)
LAUNCH_SHAPE(delta_rows, kTeams, 0, kThreads, 0)
LAUNCH_SHAPE(subtract_lse_gradient, kThreads, 0, kThreads, 0)
LAUNCH_SHAPE(sink_gradient_parts, kSinkTile, 0, kThreads, 0)
LAUNCH_SHAPE(sink_gradient, 0, 0, kLanes, 0)
LAUNCH_SHAPE(quantize_rows, 0, 0, kThreads, 0)
LAUNCH_SHAPE(dequantize_rows, kTeams, 0, kThreads, 0)

}  // namespace ulysses4j
