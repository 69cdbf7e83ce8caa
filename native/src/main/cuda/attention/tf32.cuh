// Products of f32 matrices on tensor cores, known as 3xTF32. tf32 has 11 significant bits, so each
// f32 is split into a high and a low part. The products high * high, high * low and low * high
// together have an error of about one place of f32.
//
// Tensor cores round their sums toward zero. To keep f32's accuracy, start each short sum from
// zero, and add it to the total with an ordinary addition.
#pragma once

#include "ptx.cuh"

namespace ulysses4j {

// The parts are the bits of floats. The low part has half of tf32's last place added, so that it is
// rounded to the nearest when the tensor cores drop its last bits.
struct Tf32Parts {
  uint32_t high, low;

  // The factor adds about half of tf32's last place, so the mask rounds to nearly the nearest. That
  // is cheaper than cvt.rna.tf32, and it cannot round the largest floats to infinity.
  __device__ __forceinline__ explicit Tf32Parts(float x)
      : high(__float_as_uint(__fmul_rz(x, 1 + 0x1.6p-12f)) & 0xffffe000),
        low(__float_as_uint(x - __uint_as_float(high)) + 0x1000) {}
};

// C += A B, for 16 x 8 by 8 x 8. The low 13 bits of each operand are ignored.
//
// With g = lane / 4 and t = lane % 4, a lane has A's elements (g, t), (g + 8, t), (g, t + 4) and
// (g + 8, t + 4), and B's elements (t, g) and (t + 4, g). C has the same layout as in `mma`.
__device__ __forceinline__ void mma_tf32(float (&c)[4], const Operand& a, uint32_t b0,
                                         uint32_t b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a.r[0]), "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "r"(b0), "r"(b1));
}

// A 16 x 16 matrix of f32, spread over a warp: one A operand, or two B operands. Each half of its
// depth is one step of mma_tf32.
struct Tf32Operand {
  Operand high[2], low[2];

  Tf32Operand() = default;

  // The halves hold the bits of floats.
  __device__ __forceinline__ Tf32Operand(const Operand& first, const Operand& second) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Tf32Parts parts(__uint_as_float((i < 4 ? first : second).r[i % 4]));
      high[i / 4].r[i % 4] = parts.high;
      low[i / 4].r[i % 4] = parts.low;
    }
  }
};

// C += A B, for 16 x 16 by 16 x 8. `half` chooses the left or the right eight columns of b. The
// small terms come first, so the tensor cores truncate only two sums of full size.
__device__ __forceinline__ void mma_3xtf32(float (&c)[4], const Tf32Operand& a,
                                           const Tf32Operand& b, int half) {
  float sum[4] = {};
  const auto add = [&](const Operand(&left)[2], const Operand(&right)[2]) {
    mma_tf32(sum, left[0], right[0].r[2 * half], right[0].r[2 * half + 1]);
    mma_tf32(sum, left[1], right[1].r[2 * half], right[1].r[2 * half + 1]);
  };
  add(a.low, b.high);
  add(a.high, b.low);
  add(a.high, b.high);
#pragma unroll
  for (int i = 0; i < 4; ++i) c[i] += sum[i];
}

}  // namespace ulysses4j
