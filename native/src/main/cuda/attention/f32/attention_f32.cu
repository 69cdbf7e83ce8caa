// Attention in true f32, which tensor cores do not offer. It is exact, deterministic and slow. A
// warp owns one query or key: its lanes take 32 pairs at a time for the scores, and then split the
// head dim for the weighted sums.
#include "attention/mask.cuh"
#include "attention/options.cuh"
#include "attention/softmax.cuh"

namespace ulysses4j {

constexpr int kWarps = 4;  // Family.java repeats this
constexpr int kMaxDim = 256;

__device__ inline float dot(const float* a, const float* b, int dim) {
  float sum = 0;
#pragma unroll 4
  for (int d = 0; d < dim; ++d) sum = fmaf(a[d], b[d], sum);
  return sum;
}

// One row of results, spread over a warp.
struct RowSum {
  float parts[kMaxDim / kLanes] = {};

  // Rescales the row, and adds the token first + l with lane l's weight, for each lane in `lanes`.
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
    score = __fmul_rn(product, p.scale);
    if (p.softcap != 0) {
      float t = tanhf(product * (p.scale / p.softcap));
      score = __fmul_rn(p.softcap, t);
      cap_derivative = fmaf(-t, t, 1);
    }
    if (p.slopes != nullptr) score = with_alibi(p, score, p.slopes[head], query, key);
    if (p.dropout_threshold != 0) {
      dropout_factor = Dropout(p, batch, head).keeps(query, key) ? p.kept_factor : 0;
    }
  }
};

struct PairGradient {
  float weight = 0;  // as V had it
  float ds = 0;

  __device__ void compute(const Params& p, int batch, int head, int query, int key) {
    Pair pair;
    pair.compute(p, batch, head, query, key);
    float probability = final_weight(pair.score, 1, *p.lse.at<float>(batch, query, head));
    float dp = dot(p.out.at<float>(batch, query, head),
                   p.v.at<float>(batch, key, p.kv_head_of(head)), p.value_dim);
    float centred = fmaf(dp, pair.dropout_factor, -*p.delta.at<float>(batch, query, head));
    weight = probability * pair.dropout_factor;
    ds = probability * centred * pair.cap_derivative;
  }
};

// Calls visit(first, lanes, mine) for each run of 32 that a row sees some of. `lanes` are those
// whose pair is visible, and `mine` says whether this lane is among them.
template <Side kOwn, typename Visit>
__device__ __forceinline__ void for_each_run(const Strip<kOwn>& strip, int head, int own,
                                             Visit visit) {
  int end = strip.end_seen(own);
  for (int first = max(strip.other_start, strip.first_seen(own)); first < end; first += kLanes) {
    int other = first + lane();
    bool mine = other < end && (strip.p.blocks == nullptr || strip.block_shows(head, own, other));
    unsigned lanes = __ballot_sync(kAllLanes, mine);
    if (lanes != 0) visit(first, lanes, mine);
  }
}

extern "C" __global__ void __launch_bounds__(kWarps* kLanes)
    forward_f32(const __grid_constant__ Params p) {
  const Strip<kQueries> strip(p, kWarps);
  const int batch = strip.batch, head = strip.head, query = strip.start + warp();
  if (query >= strip.end) return;
  OnlineSoftmax<kLanes> softmax;
  RowSum out;
  for_each_run(strip, head, query, [&](int first, unsigned lanes, bool mine) {
    Pair pair;
    if (mine) pair.compute(p, batch, head, query, first + lane());
    float rescale = softmax.raise(pair.score, 1);
    float weight = softmax.weigh(pair.score, 1) * pair.dropout_factor;
    out.add(rescale, lanes, weight, p.v, batch, first, p.kv_head_of(head), p.value_dim);
  });
  const auto result = softmax.finish(p.sinks == nullptr ? -INFINITY : p.sinks[head], 1);
  out.store(p.out.at<float>(batch, query, head), p.value_dim, result.factor, false);
  if (lane() == 0) *p.lse.at<float>(batch, query, head) = result.lse;
}

extern "C" __global__ void __launch_bounds__(kWarps* kLanes)
    backward_f32(const __grid_constant__ Params p) {
  const Strip<kKeys> strip(p, kWarps);
  const int batch = strip.batch, kv_head = strip.head, key = strip.start + warp();
  if (key >= strip.end) return;
  RowSum dk, dv;
  for (int head = p.first_head_of(kv_head); head < p.first_head_of(kv_head + 1); ++head) {
    for_each_run(strip, head, key, [&](int first, unsigned lanes, bool mine) {
      PairGradient pair;
      if (mine) pair.compute(p, batch, head, first + lane(), key);
      dv.add(1, lanes, pair.weight, p.out, batch, first, head, p.value_dim);
      dk.add(1, lanes, pair.ds, p.q, batch, first, head, p.dim);
    });
  }
  dk.store(p.dk.at<float>(batch, key, kv_head), p.dim, p.scale, p.accumulate);
  dv.store(p.dv.at<float>(batch, key, kv_head), p.value_dim, 1, p.accumulate);
}

extern "C" __global__ void __launch_bounds__(kWarps* kLanes)
    backward_queries_f32(const __grid_constant__ Params p) {
  const Strip<kQueries> strip(p, kWarps);
  const int batch = strip.batch, head = strip.head, query = strip.start + warp();
  if (query >= strip.end) return;
  RowSum dq;
  for_each_run(strip, head, query, [&](int first, unsigned lanes, bool mine) {
    PairGradient pair;
    if (mine) pair.compute(p, batch, head, query, first + lane());
    dq.add(1, lanes, pair.ds, p.k, batch, first, p.kv_head_of(head), p.dim);
  });
  dq.store(p.dq.at<float>(batch, query, head), p.dim, p.scale, p.accumulate);
}

}  // namespace ulysses4j
