// Lets ranks compare data in GPU memory without making the host wait. TensorDigest.java and
// RowComparison.java write these structs, and do the same work on the CPU.
#pragma once

#include "views.cuh"

namespace ulysses4j {

struct DigestParams {
  unsigned long long* digest;
  const uint8_t* values;
  int64_t bytes;
  int64_t rows, columns;  // the sizes of the last two of three axes
  int64_t strides[3];     // in bytes
  int width;              // the bytes of an element
  int dense;              // whether the values are contiguous, and aligned to four bytes

  // Returns the byte at a row-major offset.
  __device__ uint32_t byte_at(int64_t offset) const {
    int64_t element = offset / width;
    int64_t row = element / columns;
    return values[row / rows * strides[0] + row % rows * strides[1] +
                  element % columns * strides[2] + offset % width];
  }

  // Bytes past the end count as 0.
  __device__ uint32_t word_at(int64_t index) const {
    if (dense && 4 * index + 4 <= bytes) return reinterpret_cast<const uint32_t*>(values)[index];
    uint32_t word = 0;
#pragma unroll 1
    for (int i = 0; i < 4 && 4 * index + i < bytes; ++i) word |= byte_at(4 * index + i) << 8 * i;
    return word;
  }
};
static_assert(sizeof(DigestParams) == 72);

__device__ inline uint64_t digest_hash(uint64_t index) {
  uint64_t mixed = (index + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 32)) * 0xd6e8feb86659fd93;
  return (mixed ^ (mixed >> 32)) | 1;
}

extern "C" __global__ void __launch_bounds__(kThreads)
    add_digest(const __grid_constant__ DigestParams p) {
  constexpr int kBlockWords = 1024;
  static_assert(kBlockWords % kThreads == 0);
  unsigned long long sum = 0;
  for (int64_t block = blockIdx.x; 4 * kBlockWords * block < p.bytes; block += gridDim.x) {
    uint64_t of_block = 0;
#pragma unroll
    for (int i = 0; i < kBlockWords / kThreads; ++i) {
      int place = i * kThreads + threadIdx.x;
      of_block += p.word_at(block * kBlockWords + place) * digest_hash(place);
    }
    sum += of_block * digest_hash(kBlockWords + block);
  }
  for (int step = 1; step < 32; step *= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0 && sum != 0) atomicAdd(p.digest, sum);
}

struct CompareParams {
  unsigned long long* report;  // in pinned memory: the tag, the row + 1 and the bit's number + 1
  const uint64_t* values;      // [rows, words]
  int64_t rows, words, tag, first_bit;
  int64_t disjoint;  // if set, no two rows may share a bit; otherwise all rows must be equal
};
static_assert(sizeof(CompareParams) == 56);

// A thread checks one column of words. The first thread to find a violation writes the report.
extern "C" __global__ void __launch_bounds__(kThreads)
    compare_rows(const __grid_constant__ CompareParams p) {
  const int64_t word = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (word >= p.words) return;
  uint64_t seen = p.values[word];
  for (int64_t row = 1; row < p.rows; ++row) {
    uint64_t bits = p.values[row * p.words + word];
    uint64_t wrong = p.disjoint ? bits & seen : bits ^ seen;
    if (wrong != 0) {
      if (atomicCAS(p.report, 0, p.tag) == 0) {
        p.report[1] = row + 1;
        p.report[2] = p.first_bit + 64 * word + __ffsll(wrong);
      }
      return;
    }
    seen |= bits;
  }
}

}  // namespace ulysses4j
