// The model's fused kernels. CudaKernels.java launches them, and Kernels.java says what each
// computes. Arithmetic is in f32, and every sum has a fixed order, so results are deterministic.
#include <cuda_bf16.h>

#include <cstdint>

namespace ulysses4j {

constexpr int kLanes = 32;
constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kLanes;

// A matrix of f32 or bf16 whose rows are contiguous.
struct Matrix {
  char* data;
  int64_t stride;  // in elements
  int64_t is_bf16;

  __device__ float get(int64_t row, int64_t column) const {
    const int64_t at = row * stride + column;
    return is_bf16 ? __bfloat162float(reinterpret_cast<const __nv_bfloat16*>(data)[at])
                   : reinterpret_cast<const float*>(data)[at];
  }

  __device__ void set(int64_t row, int64_t column, float value) const {
    const int64_t at = row * stride + column;
    if (is_bf16) {
      reinterpret_cast<__nv_bfloat16*>(data)[at] = __float2bfloat16(value);
    } else {
      reinterpret_cast<float*>(data)[at] = value;
    }
  }
};

template <typename Combine>
__device__ float warp_reduce(float value, Combine combine) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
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

// The part of a matrix that one warp normalises: one group of `width` columns in one row.
struct Group {
  int64_t index, row, first;
  int lane;

  __device__ Group(int groups, int width)
      : index(int64_t{blockIdx.x} * kWarps + threadIdx.x / kLanes),
        row(index / groups),
        first(index % groups * width),
        lane(threadIdx.x % kLanes) {}

  __device__ float inverse_rms(const Matrix& x, int width, float eps) const {
    float squares = 0;
    for (int i = lane; i < width; i += kLanes) {
      const float value = x.get(row, first + i);
      squares += value * value;
    }
    return 1 / sqrtf(warp_reduce(squares, Sum{}) / width + eps);
  }
};

#define KERNEL extern "C" __global__ void __launch_bounds__(kThreads)

// One block for each token.
KERNEL embed(Matrix x, Matrix table, const int* ids, int width) {
  const int id = ids[blockIdx.x];
  for (int i = threadIdx.x; i < width; i += kThreads) x.set(blockIdx.x, i, table.get(id, i));
}

// One block for each distinct id. Each entry of `sorted` is (id << 32) | token, and block b has the
// entries from starts[b] up to starts[b + 1].
KERNEL embed_backward(Matrix dtable, Matrix dx, const int64_t* sorted, const int* starts,
                      int width) {
  const int first = starts[blockIdx.x], end = starts[blockIdx.x + 1];
  const int64_t id = sorted[first] >> 32;
  for (int i = threadIdx.x; i < width; i += kThreads) {
    float sum = dtable.get(id, i);
    for (int at = first; at < end; ++at) sum += dx.get(sorted[at] & 0xffffffff, i);
    dtable.set(id, i, sum);
  }
}

KERNEL rms_norm(Matrix y, Matrix x, Matrix weight, int64_t rows, int groups, int width, float eps) {
  const Group g(groups, width);
  if (g.row >= rows) return;
  const float inverse = g.inverse_rms(x, width, eps);
  for (int i = g.lane; i < width; i += kLanes) {
    y.set(g.row, g.first + i, x.get(g.row, g.first + i) * inverse * weight.get(0, i));
  }
}

KERNEL rms_norm_backward(Matrix dy, Matrix terms, Matrix x, Matrix weight, int64_t rows, int groups,
                         int width, float eps) {
  const Group g(groups, width);
  if (g.row >= rows) return;
  const float inverse = g.inverse_rms(x, width, eps);
  float dot = 0;
  for (int i = g.lane; i < width; i += kLanes) {
    dot += dy.get(g.row, g.first + i) * weight.get(0, i) * x.get(g.row, g.first + i);
  }
  const float mean = warp_reduce(dot, Sum{}) * inverse / width;
  for (int i = g.lane; i < width; i += kLanes) {
    const float normalized = x.get(g.row, g.first + i) * inverse, d = dy.get(g.row, g.first + i);
    terms.set(g.row, g.first + i, d * normalized);
    dy.set(g.row, g.first + i, (d * weight.get(0, i) - normalized * mean) * inverse);
  }
}

// RoPE. One thread for each token and frequency, which rotates that pair of columns in every head.
KERNEL rotate(Matrix x, const int* positions, const int64_t* turns, int64_t rows, int heads,
              int half, float cos_scale, float sin_scale) {
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x, row = index / half;
  if (row >= rows) return;
  const int pair = index % half;
  const uint64_t phase = static_cast<uint64_t>(turns[pair]) * positions[row];
  float sin, cos;
  sincospif(static_cast<int32_t>(phase >> 32) * 0x1p-31f, &sin, &cos);
  sin *= sin_scale;
  cos *= cos_scale;
  for (int at = pair; at < heads * 2 * half; at += 2 * half) {
    const float a = x.get(row, at), b = x.get(row, at + half);
    x.set(row, at, a * cos - b * sin);
    x.set(row, at + half, b * cos + a * sin);
  }
}

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// One block for each token.
KERNEL swiglu(Matrix y, Matrix gate_up, int width) {
  const int64_t row = blockIdx.x;
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float gate = gate_up.get(row, i);
    y.set(row, i, gate * sigmoid(gate) * gate_up.get(row, width + i));
  }
}

KERNEL swiglu_backward(Matrix gate_up, Matrix dy, int width) {
  const int64_t row = blockIdx.x;
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float gate = gate_up.get(row, i), up = gate_up.get(row, width + i), d = dy.get(row, i);
    const float s = sigmoid(gate), silu = gate * s;
    gate_up.set(row, i, d * up * (s + silu * (1 - s)));
    gate_up.set(row, width + i, d * silu);
    dy.set(row, i, silu * up);
  }
}

// One block for each token. Each element is read and written by one thread, so dlogits may be
// logits.
KERNEL cross_entropy(float* losses, Matrix dlogits, Matrix logits, const int* targets, int width) {
  const int64_t row = blockIdx.x;
  const int target = targets[row];
  if (target < 0) {
    for (int i = threadIdx.x; i < width; i += kThreads) dlogits.set(row, i, 0);
    if (threadIdx.x == 0) losses[row] = 0;
    return;
  }
  float maximum = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < width; i += kThreads) maximum = fmaxf(maximum, logits.get(row, i));
  maximum = block_reduce(maximum, Max{});
  for (int i = threadIdx.x; i < width; i += kThreads) sum += expf(logits.get(row, i) - maximum);
  sum = block_reduce(sum, Sum{});
  for (int i = threadIdx.x; i < width; i += kThreads) {
    const float shifted = logits.get(row, i) - maximum;
    if (i == target) losses[row] = logf(sum) - shifted;
    dlogits.set(row, i, expf(shifted) / sum - (i == target));
  }
}

KERNEL sum_of_squares(float* of_blocks, const float* x, int64_t count) {
  float sum = 0;
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    sum += x[i] * x[i];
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
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i >= count) return;
  const float g = gradients[i] * u.gradient_scale;
  const float mean = means[i] + u.rate1 * (g - means[i]);
  const float square = squares[i] + u.rate2 * (g * g - squares[i]);
  means[i] = mean;
  squares[i] = square;
  weights[i] =
      weights[i] * u.keep - u.step_size * mean / (sqrtf(square) / u.root_correction + u.eps);
}

}  // namespace ulysses4j
