// Flash-decoding: attention for a few queries over a paged KV cache. The keys are cut into splits.
// In decode_splits, a block is one warp that reads one split of one KV head, and attends to it with
// up to kMostRows rows. A row is one query of one query head of that KV head's GQA group.
// merge_splits then combines the splits' partial results, weighted by their lse.
#include "../element.cuh"
#include "../launch_shape.cuh"
#include "../params.cuh"

namespace ulysses4j {

constexpr int kTile = kLanes;  // keys at a time
constexpr int kMergeThreads = 256;
// The most query rows of a block. With the widest heads, they just fit the shared memory of sm_86.
constexpr int kMostRows = 28;

// CudaDecoder.java writes Page and DecodeParams, so change them together.
struct Page {
  Rows k, v;
  Rows key_scales;     // null unless the elements are int8, which Int8Rows.java explains
  char* value_scales;  // with the same strides
  // For int8: a row of centers and a row of steps; each has k's channels, then v's.
  Rows grids;
  int64_t position;    // the sequence position of the page's first token
  int64_t first, end;  // the range of the page's tokens, counting through all pages
};
static_assert(sizeof(Page) == 160);

struct DecodeParams {
  Rows q, out, lse;
  const Page* pages;
  float* partials;      // [batch, queries, heads, splits, value_dim + 1], with the lse last
  const float* slopes;  // ALiBi's, or null
  int64_t first, end, split_keys;
  int64_t lowest, highest;  // a pair is visible if position - query lies within these
  int64_t diagonal;
  int page_count, splits, queries, heads, group, block_rows, dim, value_dim;
  Element query_type, page_type;
  int aligned;  // whether the address and length of every page's rows are multiples of 16 bytes
  float scale, softcap;

  __device__ float* partial(int batch, int query, int head, int split) const {
    return partials +
           (((int64_t{batch} * queries + query) * heads + head) * splits + split) * (value_dim + 1);
  }
};
static_assert(sizeof(DecodeParams) == 224);

// A block's arrays in shared memory. `tile` holds K and then V. Widths are padded with zeros to a
// multiple of 8. The tile's rows are 4 floats longer still, so that there is no bank conflict when
// each lane reads a float4 of a different key.
struct SharedArrays {
  int width, value_width, pitch;
  float *tile, *q, *out;
  float* weights;  // [block_rows / 4, kTile, 4]
  float *maxima, *sums, *rescales;

  __device__ SharedArrays(float* memory, const DecodeParams& p)
      : width((p.dim + 7) / 8 * 8),
        value_width((p.value_dim + 7) / 8 * 8),
        pitch(max(width, value_width) + 4),
        tile(memory),
        q(tile + kTile * pitch),
        out(q + p.block_rows * width),
        weights(out + p.block_rows * value_width),
        maxima(weights + p.block_rows * kTile),
        sums(maxima + p.block_rows),
        rescales(sums + p.block_rows) {}
};

// The size of SharedArrays for the most rows and the widest heads. CudaDecoder.sharedBytes computes
// it for each launch, and LaunchShapeTest checks that the two agree.
constexpr int kMostSharedBytes =
    sizeof(float) * (kTile * (kMaxDim + 4) + kMostRows * (2 * kMaxDim + kTile + 3));

__device__ inline float4& as_float4(float* floats) { return *reinterpret_cast<float4*>(floats); }

// Converts 16 bytes of elements to f32.
template <typename T>
__device__ inline void convert_to_f32(float* to, uint4 bits) {
  const T* from = reinterpret_cast<const T*>(&bits);
#pragma unroll
  for (int i = 0; i < 16 / int{sizeof(T)}; i += 4) {
    as_float4(to + i) = {float(from[i]), float(from[i + 1]), float(from[i + 2]),
                         float(from[i + 3])};
  }
}

// Each lane issues four loads before it uses the first, to hide their latency.
template <typename T>
__device__ inline void load_aligned_tile(const SharedArrays& s, const char* rows, int64_t stride,
                                         int keys, int dim) {
  constexpr int kPerLoad = 16 / sizeof(T);
  const int loads = dim / kPerLoad;
  for (int first = lane(); first < keys * loads; first += 4 * kLanes) {
    uint4 bits[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      int i = min(first + j * kLanes, keys * loads - 1);
      bits[j] = reinterpret_cast<const uint4*>(rows + i / loads * stride)[i % loads];
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      int i = first + j * kLanes;
      if (i < keys * loads)
        convert_to_f32<T>(s.tile + i / loads * s.pitch + i % loads * kPerLoad, bits[j]);
    }
  }
}

// Loads `keys` rows of K or V into the tile, as f32.
__device__ inline void load_tile(const DecodeParams& p, const SharedArrays& s, const char* rows,
                                 int64_t stride, int keys, int dim, int width) {
  __syncwarp();
  if (!p.aligned || dim < width) {
    for (int i = lane(); i < keys * width; i += kLanes) {
      int key = i / width, d = i % width;
      s.tile[key * s.pitch + d] = d < dim ? load(rows + key * stride, d, p.page_type) : 0;
    }
  } else if (p.page_type == Element::kF32) {
    load_aligned_tile<float>(s, rows, stride, keys, dim);
  } else if (p.page_type == Element::kBf16) {
    load_aligned_tile<bf16>(s, rows, stride, keys, dim);
  } else if (p.page_type == Element::kF16) {
    load_aligned_tile<f16>(s, rows, stride, keys, dim);
  } else {
    load_aligned_tile<int8_t>(s, rows, stride, keys, dim);
  }
  __syncwarp();
}

// What a block works on. Within a batch row, the split changes slowest with the block index, so
// that blocks which read the same keys run at the same time.
struct BlockWork {
  int batch, kv_head, split, first_row, rows;

  __device__ explicit BlockWork(const DecodeParams& p) {
    int all_rows = p.queries * p.group;
    int row_blocks = (all_rows + p.block_rows - 1) / p.block_rows;
    int kv_heads = p.heads / p.group;
    first_row = blockIdx.x % row_blocks * p.block_rows;
    rows = min(p.block_rows, all_rows - first_row);
    kv_head = blockIdx.x / row_blocks % kv_heads;
    split = blockIdx.x / row_blocks / kv_heads % p.splits;
    batch = blockIdx.x / row_blocks / kv_heads / p.splits;
  }

  __device__ int query(const DecodeParams& p, int row) const { return (first_row + row) / p.group; }

  __device__ int head(const DecodeParams& p, int row) const {
    return kv_head * p.group + (first_row + row) % p.group;
  }
};

// Turns the tile's int8 codes into center + step * code. `first_channel` is where the tile's
// channels start in the page's grids: 0 for K, and dim for V.
__device__ inline void dequantize_tile(const SharedArrays& s, const BlockWork& work,
                                       const Page& page, int first_channel, int keys, int dim) {
  const float* centers = page.grids.at<float>(work.batch, 0, work.kv_head) + first_channel;
  const float* steps = page.grids.at<float>(work.batch, 1, work.kv_head) + first_channel;
  for (int d = lane(); d < dim; d += kLanes) {
    const float center = centers[d], step = steps[d];
    for (int key = 0; key < keys; ++key) {
      s.tile[key * s.pitch + d] = fmaf(s.tile[key * s.pitch + d], step, center);
    }
  }
  __syncwarp();
}

// The key of the tile that this lane works on.
struct Key {
  bool exists;
  int64_t position;
  float scale, value_scale;
};

// Adds the products of one query row with the lanes' keys to that row's online softmax. Returns the
// weight of this lane's key.
__device__ inline float update_softmax(const DecodeParams& p, const SharedArrays& s,
                                       const BlockWork& work, int row, const Key& key,
                                       float product) {
  float score = product * key.scale * p.scale;
  if (p.softcap != 0) score = p.softcap * tanhf(score / p.softcap);
  int64_t distance = key.position - work.query(p, row);
  if (p.slopes) score -= p.slopes[work.head(p, row)] * fabsf(float(distance - p.diagonal));
  if (!key.exists || distance < p.lowest || distance > p.highest) score = -INFINITY;

  float old = __shfl_sync(kAllLanes, lane() == 0 ? s.maxima[row] : 0, 0);
  float maximum = fmaxf(old, max_of_lanes<kLanes>(score));
  float shift = maximum == -INFINITY ? 0 : maximum;  // a row that has seen no key must not get NaN
  float weight = expf(score - shift);
  float sum = sum_of_lanes<kLanes>(weight);
  if (lane() == 0) {
    s.maxima[row] = maximum;
    s.rescales[row] = expf(old - shift);
    s.sums[row] = fmaf(s.sums[row], s.rescales[row], sum);
  }
  return weight * key.value_scale;
}

// P = softmax(Q Kᵀ). Each lane has one key, and uses each read of it for four query rows.
__device__ inline void compute_weights(const DecodeParams& p, const SharedArrays& s,
                                       const BlockWork& work, const Key& key) {
  for (int row = 0; row < work.rows; row += 4) {
    float products[4] = {};
    for (int d = 0; d < s.width && key.exists; d += 4) {
      float4 k = as_float4(s.tile + lane() * s.pitch + d);
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        float4 q = as_float4(s.q + (row + r) * s.width + d);
        products[r] = fmaf(q.w, k.w, fmaf(q.z, k.z, fmaf(q.y, k.y, fmaf(q.x, k.x, products[r]))));
      }
    }
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      if (row + r < work.rows) products[r] = update_softmax(p, s, work, row + r, key, products[r]);
    }
    as_float4(s.weights + row * kTile + 4 * lane()) = {products[0], products[1], products[2],
                                                       products[3]};
  }
}

// O = O * rescale + P V. Each lane has four columns.
__device__ inline void add_values(const SharedArrays& s, int rows, int keys) {
  for (int row = 0; row < rows; row += 4) {
    for (int d = 4 * lane(); d < s.value_width; d += 4 * kLanes) {
      float4 sums[4] = {};
      for (int key = 0; key < keys; ++key) {
        float4 v = as_float4(s.tile + key * s.pitch + d);
        float4 w = as_float4(s.weights + row * kTile + 4 * key);
        const float weights[4] = {w.x, w.y, w.z, w.w};
#pragma unroll
        for (int r = 0; r < 4; ++r) {
          sums[r] = {fmaf(weights[r], v.x, sums[r].x), fmaf(weights[r], v.y, sums[r].y),
                     fmaf(weights[r], v.z, sums[r].z), fmaf(weights[r], v.w, sums[r].w)};
        }
      }
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        float4& o = as_float4(s.out + (row + r) * s.value_width + d);
        float rescale = s.rescales[row + r];
        o = {fmaf(o.x, rescale, sums[r].x), fmaf(o.y, rescale, sums[r].y),
             fmaf(o.z, rescale, sums[r].z), fmaf(o.w, rescale, sums[r].w)};
      }
    }
  }
}

__device__ inline void load_queries(const DecodeParams& p, const SharedArrays& s,
                                    const BlockWork& work) {
  for (int row = 0; row < p.block_rows; ++row) {
    const char* q = p.q.at(work.batch, work.query(p, row), work.head(p, row));
    for (int d = lane(); d < s.width; d += kLanes) {
      s.q[row * s.width + d] = row < work.rows && d < p.dim ? load(q, d, p.query_type) : 0;
    }
    for (int d = lane(); d < s.value_width; d += kLanes) s.out[row * s.value_width + d] = 0;
    if (lane() == 0) {
      s.maxima[row] = -INFINITY;
      s.sums[row] = s.rescales[row] = 0;
    }
  }
}

__device__ inline void store_partials(const DecodeParams& p, const SharedArrays& s,
                                      const BlockWork& work) {
  __syncwarp();
  for (int row = 0; row < work.rows; ++row) {
    float* partial = p.partial(work.batch, work.query(p, row), work.head(p, row), work.split);
    float sum = s.sums[row];
    for (int d = lane(); d < p.value_dim; d += kLanes) {
      partial[d] = sum == 0 ? 0 : s.out[row * s.value_width + d] / sum;
    }
    if (lane() == 0) partial[p.value_dim] = s.maxima[row] + logf(sum);
  }
}

__device__ inline const Page* page_of(const DecodeParams& p, int64_t index) {
  int low = 0;
  for (int high = p.page_count - 1; low < high;) {
    int middle = (low + high) / 2;
    if (p.pages[middle].end <= index) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return p.pages + low;
}

extern "C" __global__ void __launch_bounds__(kLanes)
    decode_splits(const __grid_constant__ DecodeParams p) {
  extern __shared__ float4 memory[];
  const SharedArrays s(reinterpret_cast<float*>(memory), p);
  const BlockWork work(p);
  load_queries(p, s, work);

  int64_t index = p.first + work.split * p.split_keys;
  const int64_t end = min(p.end, index + p.split_keys);
  for (const Page* page = page_of(p, index); index < end; page += index == page->end) {
    const int64_t token = index - page->first;
    const int keys = min(int64_t{kTile}, min(end, page->end) - index);
    auto first_row = [&](const Rows& rows) {
      return rows.at(work.batch, 0, work.kv_head) + token * rows.token_stride;
    };
    Key key = {lane() < keys, page->position + token + lane(), 1, 1};
    const bool int8 = p.page_type == Element::kInt8;
    if (int8 && key.exists) {
      int64_t offset = first_row(page->key_scales) - page->key_scales.base;
      key.scale = load(page->key_scales.base + offset, lane(), Element::kBf16);
      key.value_scale = load(page->value_scales + offset, lane(), Element::kBf16);
    }
    load_tile(p, s, first_row(page->k), page->k.token_stride, keys, p.dim, s.width);
    if (int8) dequantize_tile(s, work, *page, 0, keys, p.dim);
    compute_weights(p, s, work, key);
    load_tile(p, s, first_row(page->v), page->v.token_stride, keys, p.value_dim, s.value_width);
    if (int8) dequantize_tile(s, work, *page, p.dim, keys, p.value_dim);
    add_values(s, work.rows, keys);
    index += keys;
  }
  store_partials(p, s, work);
}

// A block merges the splits of one row, with a thread for each column. The sums have a fixed order,
// so the result is deterministic.
extern "C" __global__ void __launch_bounds__(kMergeThreads)
    merge_splits(const __grid_constant__ DecodeParams p) {
  const int head = blockIdx.x % p.heads;
  const int query = blockIdx.x / p.heads % p.queries;
  const int batch = blockIdx.x / p.heads / p.queries;
  const float* partials = p.partial(batch, query, head, 0);
  const int pitch = p.value_dim + 1;
  float maximum = -INFINITY;
  for (int split = lane(); split < p.splits; split += kLanes) {
    maximum = fmaxf(maximum, partials[split * pitch + p.value_dim]);
  }
  maximum = max_of_lanes<kLanes>(maximum);
  if (threadIdx.x >= p.value_dim) return;

  const float shift = maximum == -INFINITY ? 0 : maximum;
  float sum = 0, value = 0;
#pragma unroll 8
  for (int split = 0; split < p.splits; ++split) {
    float weight = expf(partials[split * pitch + p.value_dim] - shift);
    sum += weight;
    value = fmaf(weight, partials[split * pitch + threadIdx.x], value);
  }
  p.out.at<float>(batch, query, head)[threadIdx.x] = sum == 0 ? 0 : value / sum;
  if (threadIdx.x == 0) *p.lse.at<float>(batch, query, head) = shift + logf(sum);
}

LAUNCH_SHAPE(decode_splits, kMostRows, kTile, kLanes, kMostSharedBytes)
LAUNCH_SHAPE(merge_splits, 1, 0, kMergeThreads, 0)

}  // namespace ulysses4j
