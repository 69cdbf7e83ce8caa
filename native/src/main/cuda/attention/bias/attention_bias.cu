// Computes the gradient of the bias, for every family of kernels and any head dim. A block owns one
// tile of that gradient, and loops over the batch rows, heads, queries or keys that share it. It
// computes S and dP again, but needs no atomics, so its sums have a fixed order.
#include "../ampere/backward_queries.cuh"
#include "../launch_shape.cuh"

namespace ulysses4j {

// A tile has this many queries and keys, and the head dim passes through shared memory in parts of
// this many columns.
constexpr int kTile = 64, kThreads = kTile / 16 * kLanes;

// The indices along one axis that a block loops over: all of them, if the gradient is summed along
// that axis.
struct Extent {
  int start, end;

  // Takes this axis's share out of the block's number.
  __device__ Extent(unsigned& number, int64_t stride, int size, int step) : start(0), end(size) {
    if (stride == 0) return;
    const unsigned count = (size + step - 1) / step;
    start = number % count * step;
    end = min(size, start + step);
    number /= count;
  }
};

template <typename T>
class BiasGradient {
 public:
  using Part = ampere::SharedTile<kTile, kTile, T>;
  static constexpr int kSharedBytes = 2 * Part::kBytes;

  __device__ BiasGradient(const Params& p, const Term& gradient) : p_(p), gradient_(gradient) {}

  __device__ __forceinline__ void run() {
    unsigned number = blockIdx.x;
    const Extent keys(number, gradient_.key_stride, p_.keys, kTile);
    const Extent queries(number, gradient_.query_stride, p_.queries, kTile);
    const Extent heads(number, gradient_.head_stride, p_.heads, 1);
    const Extent batch(number, gradient_.batch_stride, p_.batch, 1);
    Strip<kQueries> strip(p_);
    for (strip.batch = batch.start; strip.batch < batch.end; ++strip.batch) {
      for (int first = queries.start; first < queries.end; first = strip.end) {
        strip.find_ranges_from(first, kTile - first % kTile);
        const int end = strip.sees_nothing() ? 0 : min(keys.end, strip.other_end);
        for (int key = max(keys.start, strip.other_start / kTile * kTile); key < end;
             key += kTile) {
          for (strip.head = heads.start; strip.head < heads.end; ++strip.head) add_tile(strip, key);
        }
      }
    }
    if (has_sums_) add_to_gradient(batch.start, heads.start, queries, keys);
  }

 private:
  using Scores = Fragment<16, kTile>;

  // The tile may hold other segments' tokens too. Each of its elements depends only on its own
  // query and key, so a NaN in those, or in a hole, stays among the hidden pairs.
  __device__ __forceinline__ void add_tile(const Strip<kQueries>& strip, int key) {
    const int first = strip.start / kTile * kTile, query = first + 16 * warp();
    VisiblePairs<kQueries, 16, kTile> visible(strip, strip.head, query, key, true);
#pragma unroll
    for (int i = 0; i < Scores::kLaneRows; ++i) {
      const int row = query + Scores::row(i);
      if (row < strip.start || row >= strip.end) visible.hide_row(i);
    }
    if (!__syncthreads_or(visible.has_any())) return;
    has_sums_ = true;

    const ampere::RowStatistics statistics{{p_.lse, strip, query}, {p_.delta, strip, query}};
    Scores s = products(strip, first, key, p_.q, p_.k, p_.dim);           // S = Q Kᵀ
    Scores ds = products(strip, first, key, p_.out, p_.v, p_.value_dim);  // dP = dO Vᵀ
    const ScoreTile<kQueries, true, 16, kTile, kIsF32<T>> tile(strip, strip.head, query, key);
    tile.template differentiate<true>(s, ds, tile.kept_bits(), statistics, [] {});
    sums_.for_each([&](int i, int j, float& sum) { sum += visible(i, j) ? ds(i, j) : 0; });
  }

  __device__ __forceinline__ Scores products(const Strip<kQueries>& strip, int query, int key,
                                             Rows of_queries, Rows of_keys, int dim) const {
    const Part x{ampere::dynamic_shared_memory()}, y{x.end()};
    Scores s;
#pragma unroll 1
    for (; dim > 0; dim -= kTile) {
      x.template load<kThreads, true>(p_, of_queries, strip.batch, strip.head, query, strip.end,
                                      dim);
      y.template load<kThreads, true>(p_, of_keys, strip.batch, p_.kv_head_of(strip.head), key,
                                      strip.other_end, dim);
      await_copies();
      __syncthreads();  // both parts have arrived
      s.template add_row_products<T>(x, 16 * warp(), y, min(dim, kTile));
      __syncthreads();  // every warp is done with them
      of_queries.base += Part::kRowBytes;
      of_keys.base += Part::kRowBytes;
    }
    return s;
  }

  __device__ __forceinline__ void add_to_gradient(int batch, int head, Extent queries,
                                                  Extent keys) {
    __shared__ float tile[kTile][kTile + 1];
    sums_.for_each(
        [&](int i, int j, float& x) { tile[16 * warp() + sums_.row(i)][sums_.column(j)] = x; });
    __syncthreads();  // every warp has stored its sums
    const int row_terms = gradient_.query_stride == 0 ? kTile : 1;
    const int column_terms = gradient_.key_stride == 0 ? kTile : 1;
    const int rows = row_terms == 1 ? queries.end - queries.start : 1;
    const int columns = column_terms == 1 ? keys.end - keys.start : 1;
    const int column = threadIdx.x % kTile;
#pragma unroll 1
    for (int row = threadIdx.x / kTile; row < rows && column < columns; row += kThreads / kTile) {
      float sum = 0;
#pragma unroll 1
      for (int i = 0; i < row_terms; ++i) {
#pragma unroll 1
        for (int j = 0; j < column_terms; ++j) sum += tile[row + i][column + j];
      }
      *reinterpret_cast<float*>(
          gradient_.at(batch, head, queries.start + row, keys.start + column)) += sum;
    }
  }

  const Params& p_;
  const Term& gradient_;
  Scores sums_;
  bool has_sums_ = false;
};

#define BIAS_KERNEL(type)                                                        \
  extern "C" __global__ void __launch_bounds__(kThreads) bias_gradient_##type(   \
      const __grid_constant__ Params p, const __grid_constant__ Term gradient) { \
    BiasGradient<type>(p, gradient).run();                                       \
  }                                                                              \
  LAUNCH_SHAPE(bias_gradient_##type, kTile, kTile, kThreads, BiasGradient<type>::kSharedBytes)

BIAS_KERNEL(bf16)
BIAS_KERNEL(f16)
BIAS_KERNEL(f32)

}  // namespace ulysses4j
