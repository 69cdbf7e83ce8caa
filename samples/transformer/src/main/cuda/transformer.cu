// The model's fused kernels. CudaKernels.java launches them, and Kernels.java says what each
// computes. Arithmetic is in f32, and every sum has a fixed order, so results are deterministic.
#include <cfloat>
#include <cstdint>

#include "vectors.cuh"  // from native/src/main/cuda

namespace ulysses4j {

using namespace vectors;

constexpr int kLanes = 32;
constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;
constexpr int kChunk = kThreads * kVector;  // the elements of a vector that a block takes at a time

// A matrix of f32 or bf16 whose rows are contiguous.
struct Matrix {
  char* data;
  int64_t stride;  // in elements
  int64_t is_bf16;

  __device__ Floats row(int64_t index, int first_column = 0) const {
    const Floats all(data, is_bf16 ? Element::kBf16 : Element::kF32);
    return all.from(index * stride + first_column);
  }
};

// Combines a value over each group of `lanes` lanes.
template <typename Combine>
__device__ float warp_reduce(float value, Combine combine, int lanes = kLanes) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

template <typename Combine>
__device__ float block_reduce(float value, Combine combine) {
  __shared__ float of_warps[kWarps];
  value = warp_reduce(value, combine);
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kLanes == 0) of_warps[threadIdx.x / kLanes] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < kWarps; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// The part of a matrix that one team normalises: one group of columns in one row. A team past the
// last row has no columns. It does not exit, since its warp has to shuffle.
struct Group {
  Team team;
  int64_t row;
  int first, width;

  __device__ Group(int64_t rows, int groups, int columns, int lanes) : team{lanes} {
    const int64_t index = int64_t{blockIdx.x} * (kThreads / lanes) + threadIdx.x / lanes;
    row = index / groups;
    first = (index - row * groups) * columns;
    width = row < rows ? columns : 0;
  }

  __device__ Floats of(const Matrix& x) const { return x.row(row, first); }
  __device__ float mean(float own) const { return warp_reduce(own, Sum{}, team.size) / width; }
};

#define KERNEL extern "C" __global__ void __launch_bounds__(kThreads)

// One block for each token.
KERNEL embed(Matrix x, Matrix table, const int* ids, int width) {
  for_each_element(
      Team{kThreads}, width, [](int, float& to, float from) { to = from; }, out(x.row(blockIdx.x)),
      in(table.row(ids[blockIdx.x])));
}

// One block for each distinct id. Each entry of `sorted` is (id << 32) | token, and block b has the
// entries from starts[b] up to starts[b + 1].
KERNEL embed_backward(Matrix dtable, Matrix dx, const int64_t* sorted, const int* starts,
                      int width) {
  for (int at = starts[blockIdx.x], end = starts[blockIdx.x + 1]; at < end; ++at) {
    for_each_element(
        Team{kThreads}, width, [](int, float& sum, float d) { sum += d; },
        in_out(dtable.row(sorted[at] >> 32)), in(dx.row(sorted[at] & 0xffffffff)));
    __syncthreads();
  }
}

KERNEL rms_norm(Matrix y, Matrix x, Matrix weight, int64_t rows, int groups, int width, int lanes,
                float eps) {
  const Group g(rows, groups, width, lanes);
  float squares = 0;
  for_each_element(g.team, g.width, [&](int, float x) { squares += x * x; }, in(g.of(x)));
  const float inverse = 1 / sqrtf(g.mean(squares) + eps);
  for_each_element(
      g.team, g.width, [&](int, float& y, float x, float w) { y = x * inverse * w; }, out(g.of(y)),
      in(g.of(x)), in(weight.row(0)));
}

KERNEL rms_norm_backward(Matrix dy, Matrix terms, Matrix x, Matrix weight, int64_t rows, int groups,
                         int width, int lanes, float eps) {
  const Group g(rows, groups, width, lanes);
  float squares = 0, dot = 0;
  auto add = [&](int, float d, float x, float w) { squares += x * x, dot += d * w * x; };
  for_each_element(g.team, g.width, add, in(g.of(dy)), in(g.of(x)), in(weight.row(0)));
  const float inverse = 1 / sqrtf(g.mean(squares) + eps), mean = g.mean(dot) * inverse;
  auto differentiate = [&](int, float& d, float& term, float x, float w) {
    const float normalized = x * inverse;
    term = d * normalized;
    d = (d * w - normalized * mean) * inverse;
  };
  for_each_element(g.team, g.width, differentiate, in_out(g.of(dy)), out(g.of(terms)), in(g.of(x)),
                   in(weight.row(0)));
}

// RoPE. One block for each token, whose heads share its angles. Eight threads rotate a head.
KERNEL rotate(Matrix x, const int* positions, const int64_t* turns, int heads, int half,
              float cos_scale, float sin_scale) {
  __shared__ __align__(16) float coses[kThreads], sines[kThreads];
  if (const int pair = threadIdx.x; pair < half) {
    const uint64_t phase = static_cast<uint64_t>(turns[pair]) * positions[blockIdx.x];
    float sin, cos;
    sincospif(static_cast<int32_t>(phase >> 32) * 0x1p-31f, &sin, &cos);
    coses[pair] = cos * cos_scale;
    sines[pair] = sin * sin_scale;
  }
  __syncthreads();
  auto turn = [](int, float& a, float& b, float cos, float sin) {
    const float turned = a * cos - b * sin;
    b = b * cos + a * sin;
    a = turned;
  };
  for (int head = threadIdx.x / 8; head < heads; head += kThreads / 8) {
    const Floats row = x.row(blockIdx.x, head * 2 * half);
    for_each_element(Team{8}, half, turn, in_out(row), in_out(row.from(half)), in(Floats(coses)),
                     in(Floats(sines)));
  }
}

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }

// One block for each token.
KERNEL swiglu(Matrix y, Matrix gate_up, int width) {
  auto activate = [](int, float& y, float gate, float up) { y = gate * sigmoid(gate) * up; };
  for_each_element(Team{kThreads}, width, activate, out(y.row(blockIdx.x)),
                   in(gate_up.row(blockIdx.x)), in(gate_up.row(blockIdx.x, width)));
}

KERNEL swiglu_backward(Matrix gate_up, Matrix dy, int width) {
  auto differentiate = [](int, float& gate, float& up, float& d) {
    const float s = sigmoid(gate), silu = gate * s, y = silu * up;
    gate = d * up * (s + silu * (1 - s));
    up = d * silu;
    d = y;
  };
  for_each_element(Team{kThreads}, width, differentiate, in_out(gate_up.row(blockIdx.x)),
                   in_out(gate_up.row(blockIdx.x, width)), in_out(dy.row(blockIdx.x)));
}

// One block for each token. The rows in flight do not fit the L2 cache, so an online softmax finds
// the maximum and the sum in one pass. dlogits may be logits.
KERNEL cross_entropy(float* losses, Matrix dlogits, Matrix logits, const int* targets, int width) {
  const Floats row(logits.row(blockIdx.x).data), drow = dlogits.row(blockIdx.x);
  const int target = targets[blockIdx.x];
  if (target < 0) {
    for_each_element(Team{kThreads}, width, [](int, float& d) { d = 0; }, out(drow));
    if (threadIdx.x == 0) losses[blockIdx.x] = 0;
    return;
  }
  const float of_target = row.get(target);
  float own_maximum = -FLT_MAX, own_sum = 0;
  auto add = [&](int, float x) {
    const float ratio = expf(-fabsf(x - own_maximum));
    own_sum = x > own_maximum ? own_sum * ratio + 1 : own_sum + ratio;
    own_maximum = fmaxf(own_maximum, x);
  };
  for_each_element(Team{kThreads}, width, add, in(row));
  const float maximum = block_reduce(own_maximum, Max{});
  const float sum = block_reduce(own_sum * expf(own_maximum - maximum), Sum{}), inverse = 1 / sum;
  if (threadIdx.x == 0) losses[blockIdx.x] = logf(sum) - (of_target - maximum);
  for_each_element(
      Team{kThreads}, width,
      [&](int i, float& d, float x) { d = expf(x - maximum) * inverse - (i == target); }, out(drow),
      in(row));
}

KERNEL sum_of_squares(float* of_blocks, const float* x, int64_t count) {
  constexpr int64_t kStep = 4 * kChunk;
  float sum = 0;
  for (int64_t at = blockIdx.x * kStep; at < count; at += gridDim.x * kStep) {
    for_each_element(
        Team{kThreads}, min(kStep, count - at), [&](int, float x) { sum += x * x; },
        in(Floats(x + at)));
  }
  sum = block_reduce(sum, Sum{});
  if (threadIdx.x == 0) of_blocks[blockIdx.x] = sum;
}

// The fields of Kernels.Update, in order.
struct Update {
  float gradient_scale, keep, rate1, rate2, step_size, root_correction, eps;
};

KERNEL adamw(float* weights, float* means, float* squares, const float* gradients, int64_t count,
             Update u) {
  const int64_t at = int64_t{blockIdx.x} * kChunk;
  auto step = [&](int, float& weight, float& mean, float& square, float gradient) {
    const float g = gradient * u.gradient_scale;
    mean += u.rate1 * (g - mean);
    square += u.rate2 * (g * g - square);
    weight = weight * u.keep - u.step_size * mean / (sqrtf(square) / u.root_correction + u.eps);
  };
  for_each_element(Team{kThreads}, min(int64_t{kChunk}, count - at), step,
                   in_out(Floats(weights + at)), in_out(Floats(means + at)),
                   in_out(Floats(squares + at)), in(Floats(gradients + at)));
}

}  // namespace ulysses4j
