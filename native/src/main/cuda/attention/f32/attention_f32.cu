// Attention in full f32 precision, which tensor cores do not offer. It is exact, deterministic and
// slow. A warp works on one query or one key. Its lanes compute the scores of 32 query-key pairs at
// a time, and then divide the head dim among them for the weighted sums.
#include "../launch_shape.cuh"
#include "../options.cuh"
#include "../softmax.cuh"
#include "../strip.cuh"

namespace ulysses4j {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kLanes;

__device__ inline float dot(const float* a, const float* b, int dim) {
  float sum = 0;
#pragma unroll 4
  for (int d = 0; d < dim; ++d) sum = fmaf(a[d], b[d], sum);
  return sum;
}

// One row of results, spread over a warp.
struct RowSum {
  float parts[kMaxDim / kLanes] = {};

  // Multiplies the row by `rescale`. Then, for each lane l in the mask `lanes`, adds the row of
  // token first + l times the weight that lane l passed.
  __device__ void add(float rescale, unsigned lanes, float weight, const Rows& rows, int batch,
                      int first, int head, int dim) {
#pragma unroll
    for (int i = 0; i < kMaxDim / kLanes; ++i) {
      if (i * kLanes >= dim) break;
      const char* column = rows.at(batch, first, head) + min(i * kLanes + lane(), dim - 1) * 4;
      float sum = 0;
      for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
        int l = __ffs(rest) - 1;
        float element = *reinterpret_cast<const float*>(column + l * rows.token_stride);
        sum = fmaf(__shfl_sync(kAllLanes, weight, l), element, sum);
      }
      parts[i] = fmaf(parts[i], rescale, sum);
    }
  }

  __device__ void store(float* row, int dim, float factor, bool accumulate) const {
#pragma unroll
    for (int i = 0; i < kMaxDim / kLanes; ++i) {
      int d = i * kLanes + lane();
      if (d < dim) row[d] = (factor == 0 ? 0 : parts[i] * factor) + (accumulate ? row[d] : 0);
    }
  }
};

// One visible pair of a query and a key.
struct Pair {
  float score = -INFINITY;
  float cap_derivative = 1;
  float dropout_factor = 1;

  __device__ void compute(const Params& p, int batch, int head, int query, int key) {
    float product = dot(p.q.at<float>(batch, query, head),
                        p.k.at<float>(batch, key, p.kv_head_of(head)), p.dim);
    if (p.cap_scale != 0) {
      product = tanhf(product * p.cap_scale);
      cap_derivative = fmaf(-product, product, 1);
    }
    score = __fmul_rn(product, p.early_scale * p.deferred_scale);
    if (p.slopes != nullptr) score = with_alibi(p, score, p.slopes[head], query, key);
    if (p.dropout_threshold != 0) {
      const Dropout dropout(p, batch, head);
      dropout_factor =
          dropout.keeps(dropout.query_word(query), dropout.key_word(key)) ? p.kept_factor : 0;
    }
  }
};

struct PairGradient {
  float weight = 0;  // the weight that multiplied V in the forward pass
  float ds = 0;

  __device__ void compute(const Params& p, int batch, int head, int query, int key) {
    Pair pair;
    pair.compute(p, batch, head, query, key);
    float probability = weight_from_lse(pair.score, 1, *p.lse.at<float>(batch, query, head));
    float dp = dot(p.out.at<float>(batch, query, head),
                   p.v.at<float>(batch, key, p.kv_head_of(head)), p.value_dim);
    float centred = fmaf(dp, pair.dropout_factor, -*p.delta.at<float>(batch, query, head));
    weight = probability * pair.dropout_factor;
    ds = probability * centred * pair.cap_derivative;
  }
};

// Calls visit(first, lanes, visible) for each tile of 32 tokens of which token `own` sees at least
// one. `lanes` is the mask of the lanes whose pair is visible, and `visible` is this lane's bit.
template <Side kOwn, typename Visit>
__device__ __forceinline__ void for_each_tile(const Strip<kOwn>& strip, int head, int own,
                                              Visit visit) {
  int end = strip.end_seen(own);
  for (int first = max(strip.other_start, strip.first_seen(own)); first < end; first += kLanes) {
    int other = first + lane();
    bool visible =
        other < end && (strip.p.blocks == nullptr ||
                        strip.shows(head, strip.own_block(own), strip.other_block(other)));
    unsigned lanes = __ballot_sync(kAllLanes, visible);
    if (lanes != 0) visit(first, lanes, visible);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
    forward_f32(const __grid_constant__ Params p) {
  const Strip<kQueries> strip(p, kWarps);
  const int batch = strip.batch, head = strip.head, query = strip.start + warp();
  if (query >= strip.end) return;
  OnlineSoftmax<kLanes> softmax;
  RowSum out;
  for_each_tile(strip, head, query, [&](int first, unsigned lanes, bool visible) {
    Pair pair;
    if (visible) pair.compute(p, batch, head, query, first + lane());
    float rescale = softmax.update_max(pair.score, 1);
    float weight = softmax.exponentiate(pair.score, 1) * pair.dropout_factor;
    out.add(rescale, lanes, weight, p.v, batch, first, p.kv_head_of(head), p.value_dim);
  });
  const auto result = softmax.finish(p.sinks == nullptr ? -INFINITY : p.sinks[head], 1);
  out.store(p.out.at<float>(batch, query, head), p.value_dim, result.factor, false);
  if (lane() == 0) *p.lse.at<float>(batch, query, head) = result.lse;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    backward_f32(const __grid_constant__ Params p) {
  const Strip<kKeys> strip(p, kWarps);
  const int batch = strip.batch, kv_head = strip.head, key = strip.start + warp();
  if (key >= strip.end) return;
  RowSum dk, dv;
  for (int head = p.first_head_of(kv_head); head < p.first_head_of(kv_head + 1); ++head) {
    for_each_tile(strip, head, key, [&](int first, unsigned lanes, bool visible) {
      PairGradient pair;
      if (visible) pair.compute(p, batch, head, first + lane(), key);
      dv.add(1, lanes, pair.weight, p.out, batch, first, head, p.value_dim);
      dk.add(1, lanes, pair.ds, p.q, batch, first, head, p.dim);
    });
  }
  dk.store(p.dk.at<float>(batch, key, kv_head), p.dim, p.scale, p.accumulate);
  dv.store(p.dv.at<float>(batch, key, kv_head), p.value_dim, 1, p.accumulate);
}

extern "C" __global__ void __launch_bounds__(kThreads)
    backward_queries_f32(const __grid_constant__ Params p) {
  const Strip<kQueries> strip(p, kWarps);
  const int batch = strip.batch, head = strip.head, query = strip.start + warp();
  if (query >= strip.end) return;
  RowSum dq;
  for_each_tile(strip, head, query, [&](int first, unsigned lanes, bool visible) {
    PairGradient pair;
    if (visible) pair.compute(p, batch, head, query, first + lane());
    dq.add(1, lanes, pair.ds, p.k, batch, first, p.kv_head_of(head), p.dim);
  });
  dq.store(p.dq.at<float>(batch, query, head), p.dim, p.scale, p.accumulate);
}

LAUNCH_SHAPE(forward_f32, kWarps, kLanes, kThreads, 0)
LAUNCH_SHAPE(backward_f32, kLanes, kWarps, kThreads, 0)
LAUNCH_SHAPE(backward_queries_f32, kWarps, kLanes, kThreads, 0)

}  // namespace ulysses4j
