// Loads and stores of 16 bytes, for kernels that are limited by memory bandwidth.
//
// Such a kernel is written for one element, as the `work` of for_each_element. That function runs
// it on vectors of 8 elements where the addresses allow, and on single elements elsewhere. Element
// types are known only at run time, which costs one uniform branch for each vector.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

namespace ulysses4j {

// CudaRowOps.codeOf in Java returns these codes.
enum class Element : int { kF32, kBf16, kF16, kInt8 };

namespace vectors {

constexpr int kVector = 8;  // elements: 16 bytes of bf16 or f16

template <typename T, int kCount>
struct Array {
  T items[kCount];

  __device__ T& operator[](int i) { return items[i]; }
  __device__ const T& operator[](int i) const { return items[i]; }
};

// Elements as they were loaded. Widening them is a separate step, because a thread waits for a load
// only when it first uses the result.
template <int kWidth>
using Bits = Array<uint32_t, kWidth>;

template <int kWidth>
using Values = Array<float, kWidth>;

// Reads kBytes aligned bytes with one instruction.
template <int kBytes>
__device__ __forceinline__ void read(uint32_t* to, const char* from) {
  if constexpr (kBytes == 16) {
    const uint4 x = *reinterpret_cast<const uint4*>(from);
    to[0] = x.x, to[1] = x.y, to[2] = x.z, to[3] = x.w;
  } else if constexpr (kBytes == 8) {
    const uint2 x = *reinterpret_cast<const uint2*>(from);
    to[0] = x.x, to[1] = x.y;
  } else if constexpr (kBytes == 4) {
    to[0] = *reinterpret_cast<const uint32_t*>(from);
  } else if constexpr (kBytes == 2) {
    to[0] = *reinterpret_cast<const uint16_t*>(from);
  } else {
    to[0] = *reinterpret_cast<const uint8_t*>(from);
  }
}

template <int kBytes, int kWidth>
__device__ __forceinline__ void write(char* to, const Bits<kWidth>& from) {
  if constexpr (kBytes >= 16) {
#pragma unroll
    for (int i = 0; i < kBytes / 4; i += 4) {
      reinterpret_cast<uint4*>(to)[i / 4] = {from[i], from[i + 1], from[i + 2], from[i + 3]};
    }
  } else if constexpr (kBytes == 8) {
    *reinterpret_cast<uint2*>(to) = {from[0], from[1]};
  } else if constexpr (kBytes == 4) {
    *reinterpret_cast<uint32_t*>(to) = from[0];
  } else if constexpr (kBytes == 2) {
    *reinterpret_cast<uint16_t*>(to) = from[0];
  } else {
    *reinterpret_cast<uint8_t*>(to) = from[0];
  }
}

__device__ __forceinline__ bool is_aligned(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// Contiguous f32, bf16 or f16 elements. It is one kind of span: for_each_element takes any type
// with the first four of these functions.
struct Floats {
  char* data;
  Element type;

  __device__ Floats(const void* start, Element type = Element::kF32)
      : data(static_cast<char*>(const_cast<void*>(start))), type(type) {}

  __device__ bool takes_vectors() const { return is_aligned(data, 16); }

  template <int kWidth>
  __device__ Bits<kWidth> load(int64_t at) const {
    const char* address = from(at).data;
    Bits<kWidth> bits = {};
    if constexpr (kWidth == kVector) {
      // All types share the first load, and so its address.
      read<16>(bits.items, address);
      if (type == Element::kF32) read<16>(bits.items + 4, address + 16);
    } else if (type == Element::kF32) {
      read<4 * kWidth>(bits.items, address);
    } else {
      read<2 * kWidth>(bits.items, address);
    }
    return bits;
  }

  template <int kWidth>
  __device__ Values<kWidth> widen(const Bits<kWidth>& bits) const {
    Values<kWidth> values;
    auto each = [&](auto convert) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[i] = convert(i);
    };
    if (type == Element::kF32) {
      each([&](int i) { return __uint_as_float(bits[i]); });
    } else if (type == Element::kBf16) {
      each([&](int i) {
        return __uint_as_float(i % 2 ? bits[i / 2] & ~0xffffu : bits[i / 2] << 16);
      });
    } else {
      each([&](int i) { return __half2float(__ushort_as_half(bits[i / 2] >> i % 2 * 16)); });
    }
    return values;
  }

  // Rounds to nearest even.
  template <int kWidth>
  __device__ void store(int64_t at, const Values<kWidth>& values) const {
    Bits<kWidth> bits;
    if (type == Element::kF32) {
#pragma unroll
      for (int i = 0; i < kWidth; ++i) bits[i] = __float_as_uint(values[i]);
      return write<4 * kWidth>(from(at).data, bits);
    }
    auto each_pair = [&](auto round) {
#pragma unroll
      for (int i = 0; i < kWidth; i += 2) {
        const auto pair = round(values[i], values[(i + 1) % kWidth]);
        memcpy(&bits[i / 2], &pair, sizeof pair);
      }
    };
    if (type == Element::kBf16) {
      each_pair([](float low, float high) { return __floats2bfloat162_rn(low, high); });
    } else {
      each_pair([](float low, float high) { return __floats2half2_rn(low, high); });
    }
    write<2 * kWidth>(from(at).data, bits);
  }

  __device__ float get(int64_t at) const { return widen(load<1>(at))[0]; }

  __device__ Floats from(int64_t at) const {
    return {data + at * (type == Element::kF32 ? 4 : 2), type};
  }
};

// A span, and whether for_each_element reads it, writes it, or both.
template <bool kReads, bool kWrites, typename Span>
struct Access {
  static constexpr int kLoads = kReads;
  Span span;

  template <int kWidth, int kDepth>
  __device__ Array<Bits<kWidth>, kDepth> load(int first, int step, int end) const {
    Array<Bits<kWidth>, kDepth> loaded = {};
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      if (kReads && first + i * step < end)
        loaded[i] = span.template load<kWidth>(first + i * step);
    }
    return loaded;
  }

  template <int kWidth>
  __device__ void store(int at, const Values<kWidth>& values) const {
    if constexpr (kWrites) span.store(at, values);
  }
};

template <typename Span>
__device__ Access<true, false, Span> in(Span span) {
  return {span};
}

template <typename Span>
__device__ Access<false, true, Span> out(Span span) {
  return {span};
}

template <typename Span>
__device__ Access<true, true, Span> in_out(Span span) {
  return {span};
}

// The consecutive threads of a block that share a row. Their number is a power of two.
struct Team {
  int size;

  __device__ int rank() const { return threadIdx.x & (size - 1); }
};

// Does the elements from `begin` to `end`, kWidth at a time.
template <int kWidth, typename Work, typename... Accesses>
__device__ __forceinline__ void visit(Team team, int begin, int end, Work work,
                                      Accesses... accesses) {
  // A thread starts at least this many loads before it waits for one.
  constexpr int kInFlight = 4;
  constexpr int kLoads = (Accesses::kLoads + ...);
  constexpr int kDepth = kLoads == 0 ? 1 : (kInFlight + kLoads - 1) / kLoads;
  const int step = team.size * kWidth;
  auto finish_vector = [&](int at, auto... values) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) work(at + i, values[i]...);
    (accesses.store(at, values), ...);
  };
  auto finish_vectors = [&](int first, auto... loaded) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) {
      const int at = first + i * step;
      if (at < end) finish_vector(at, accesses.span.widen(loaded[i])...);
    }
  };
#pragma unroll 1
  for (int first = begin + team.rank() * kWidth; first < end; first += kDepth * step) {
    finish_vectors(first, accesses.template load<kWidth, kDepth>(first, step, end)...);
  }
}

// Calls work(index, elements...) once for each index below `count`, on one of the team's threads.
// It passes a float for each access, which `work` must take by reference to write it. Which thread
// gets an index depends on the spans' alignment, so two calls may need a barrier between them.
template <typename Work, typename... Accesses>
__device__ __forceinline__ void for_each_element(Team team, int count, Work work,
                                                 Accesses... accesses) {
  const int in_vectors = (accesses.span.takes_vectors() && ...) ? count & -kVector : 0;
  visit<kVector>(team, 0, in_vectors, work, accesses...);
  visit<1>(team, in_vectors, count, work, accesses...);
}

}  // namespace vectors
}  // namespace ulysses4j
