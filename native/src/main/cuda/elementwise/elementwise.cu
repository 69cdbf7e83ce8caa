// Strided copy, fill, cast and add, and comparisons, for the memory module.
#include "comparisons.cuh"
#include "elements.cuh"
#include "views.cuh"

namespace ulysses4j {

// More than 4 KiB of parameters makes a launch slower, so only large all-to-alls use ManyPairs.
using FewPairs = Batch<32>;
using ManyPairs = Batch<256>;

// A small upload, passed in the kernel's parameters. It needs no pinned memory, and the host does
// not wait for it.
struct InlineBytes {
  char* target;
  int64_t count;
  char bytes[4000];
};

// Calls work with a value of the unsigned type that has this many bytes.
template <typename Work>
__device__ __forceinline__ void with_word(int bytes, Work work) {
  if (bytes == 16) {
    work(uint4{});
  } else if (bytes == 8) {
    work(uint64_t{});
  } else if (bytes == 4) {
    work(uint32_t{});
  } else if (bytes == 2) {
    work(uint16_t{});
  } else {
    work(uint8_t{});
  }
}

__device__ __forceinline__ void copy_unit(const ViewPair& pair, int64_t to, int64_t from) {
  with_word(pair.unit, [&](auto word) {
    using Word = decltype(word);
    at<Word>(pair.target + to) = at<Word>(pair.source + from);
  });
}

__device__ __forceinline__ void fill_unit(const ViewPair& pair, int64_t to, int64_t) {
  with_word(pair.unit, [&](auto word) {
    const uint64_t pattern[] = {pair.pattern, pair.pattern};
    memcpy(&word, pattern, sizeof word);
    at<decltype(word)>(pair.target + to) = word;
  });
}

// Casts or adds kWidth elements of f32, bf16 or f16.
template <int kWidth, bool kAdds>
__device__ __forceinline__ void convert_vector(const ViewPair& pair, int64_t to, int64_t from) {
  const auto target = floats_at(pair.target + to, pair.target_type);
  const auto source = floats_at(pair.source + from, pair.source_type);
  const auto old_bits = kAdds ? target.load<kWidth>(0) : vectors::Bits<kWidth>{};
  auto values = source.widen(source.load<kWidth>(0));
  if constexpr (kAdds) {
    const auto old = target.widen(old_bits);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values[i] += old[i];
  }
  target.store(0, values);
}

__device__ __forceinline__ void cast_unit(const ViewPair& pair, int64_t to, int64_t from) {
  char* target = pair.target + to;
  const char* source = pair.source + from;
  if (pair.unit == 8) {
    convert_vector<8, false>(pair, to, from);
  } else if (pair.unit == 4) {
    convert_vector<4, false>(pair, to, from);
  } else if (is_float(pair.source_type)) {
    store(target, pair.target_type, load_float(source, pair.source_type));
  } else {
    store(target, pair.target_type, static_cast<long long>(load_integer(source, pair.source_type)));
  }
}

__device__ __forceinline__ void add_unit(const ViewPair& pair, int64_t to, int64_t from) {
  char* target = pair.target + to;
  const char* source = pair.source + from;
  Type type = pair.target_type;
  if (pair.unit == 8) {
    convert_vector<8, true>(pair, to, from);
  } else if (pair.unit == 4) {
    convert_vector<4, true>(pair, to, from);
  } else if (is_float(type)) {
    double sum = load_float(target, type) + load_float(source, pair.source_type);
    // Unless an operand is f64, round the sum to f32 as convert_vector does, so that the
    // result's bits do not depend on the strides.
    bool is_f64 = type == Type::kF64 || pair.source_type == Type::kF64;
    store(target, type, is_f64 ? sum : static_cast<double>(__double2float_rn(sum)));
  } else {
    store(target, type,
          saturated_sum(load_integer(target, type), load_integer(source, pair.source_type)));
  }
}

#define ELEMENTWISE_KERNEL(name, Pairs, unit)                                                \
  extern "C" __global__ void __launch_bounds__(kThreads)                                     \
      name(const __grid_constant__ Pairs batch) {                                            \
    for_own_unit(batch, [](auto& pair, int64_t to, int64_t from) { unit(pair, to, from); }); \
  }

ELEMENTWISE_KERNEL(copy_views, FewPairs, copy_unit)
ELEMENTWISE_KERNEL(copy_many_views, ManyPairs, copy_unit)
ELEMENTWISE_KERNEL(fill_views, FewPairs, fill_unit)
ELEMENTWISE_KERNEL(cast_views, FewPairs, cast_unit)
ELEMENTWISE_KERNEL(add_views, FewPairs, add_unit)

extern "C" __global__ void __launch_bounds__(kThreads)
    write_bytes(const __grid_constant__ InlineBytes upload) {
  int index = blockIdx.x * kThreads + threadIdx.x;
  if (index < upload.count) upload.target[index] = upload.bytes[index];
}

}  // namespace ulysses4j
