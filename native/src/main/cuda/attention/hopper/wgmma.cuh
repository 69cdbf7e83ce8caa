// Wrappers for wgmma, a warpgroup's product of a 64 x 16 by a 16 x N matrix. Each of the four warps
// holds 16 rows of the accumulator.
#pragma once

#include "../fragment.cuh"
#include "ptx.cuh"

namespace ulysses4j::hopper {

// An asm statement must spell out every register, so these build the lists for each N.
#define EIGHT_COLUMNS(c, n) \
  c(d.tiles[0][n][0]), c(d.tiles[0][n][1]), c(d.tiles[0][n][2]), c(d.tiles[0][n][3])
#define SIXTEEN_COLUMNS(c, n) EIGHT_COLUMNS(c, n), EIGHT_COLUMNS(c, n + 1)
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_48 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define NAMES_64 NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_80 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define NAMES_96 NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_112 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define NAMES_128 NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_176                                                                           \
  NAMES_128                                                                                 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, " \
  "%81, %82, %83, %84, %85, %86, %87"
#define NAMES_192 NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_256                                                                              \
  NAMES_192                                                                                    \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, "   \
  "%111, %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, " \
  "%126, %127"
#define SUMS_32(c) SIXTEEN_COLUMNS(c, 0), SIXTEEN_COLUMNS(c, 2)
#define SUMS_48(c) SUMS_32(c), SIXTEEN_COLUMNS(c, 4)
#define SUMS_64(c) SUMS_48(c), SIXTEEN_COLUMNS(c, 6)
#define SUMS_80(c) SUMS_64(c), SIXTEEN_COLUMNS(c, 8)
#define SUMS_96(c) SUMS_80(c), SIXTEEN_COLUMNS(c, 10)
#define SUMS_112(c) SUMS_96(c), SIXTEEN_COLUMNS(c, 12)
#define SUMS_128(c) SUMS_112(c), SIXTEEN_COLUMNS(c, 14)
#define SUMS_176(c) \
  SUMS_128(c), SIXTEEN_COLUMNS(c, 16), SIXTEEN_COLUMNS(c, 18), SIXTEEN_COLUMNS(c, 20)
#define SUMS_192(c) SUMS_176(c), SIXTEEN_COLUMNS(c, 22)
#define SUMS_256(c)                                                                    \
  SUMS_192(c), SIXTEEN_COLUMNS(c, 24), SIXTEEN_COLUMNS(c, 26), SIXTEEN_COLUMNS(c, 28), \
      SIXTEEN_COLUMNS(c, 30)

#define WGMMA_OF(type, n, use, operands, ...)                                                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" NAMES_##n \
               "}, " operands ";"                                                             \
               : SUMS_##n(use)                                                                \
               : __VA_ARGS__                                                                  \
               : "memory")

#define WGMMA(...)                         \
  if constexpr (std::is_same_v<T, bf16>) { \
    WGMMA_OF("bf16", __VA_ARGS__);         \
  } else {                                 \
    WGMMA_OF("f16", __VA_ARGS__);          \
  }

// `multiply` adds A B to d, or replaces d with it. B is in shared memory, and A is there or in
// registers. An operand is transposed if its rows, and not its columns, run along the sum. x0 to x5
// name the asm operands that follow the sums.
#define INSTRUCTIONS(n, x0, x1, x2, x3, x4, x5)                                              \
  template <typename T, int kTransposeA, int kTransposeB>                                    \
  __device__ __forceinline__ void multiply(Fragment<16, n>& d, uint64_t a, uint64_t b,       \
                                           bool adds) {                                      \
    if (adds) {                                                                              \
      WGMMA(n, "+f", x0 ", " x1 ", 1, 1, 1, " x2 ", " x3, "l"(a), "l"(b), "n"(kTransposeA),  \
            "n"(kTransposeB))                                                                \
    } else {                                                                                 \
      WGMMA(n, "=f", x0 ", " x1 ", 0, 1, 1, " x2 ", " x3, "l"(a), "l"(b), "n"(kTransposeA),  \
            "n"(kTransposeB))                                                                \
    }                                                                                        \
  }                                                                                          \
  template <typename T, int, int kTransposeB>                                                \
  __device__ __forceinline__ void multiply(Fragment<16, n>& d, const Operand& a, uint64_t b, \
                                           bool adds) {                                      \
    if (adds) {                                                                              \
      WGMMA(n, "+f", "{" x0 ", " x1 ", " x2 ", " x3 "}, " x4 ", 1, 1, 1, " x5, "r"(a.r[0]),  \
            "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "l"(b), "n"(kTransposeB))                 \
    } else {                                                                                 \
      WGMMA(n, "=f", "{" x0 ", " x1 ", " x2 ", " x3 "}, " x4 ", 0, 1, 1, " x5, "r"(a.r[0]),  \
            "r"(a.r[1]), "r"(a.r[2]), "r"(a.r[3]), "l"(b), "n"(kTransposeB))                 \
    }                                                                                        \
  }

INSTRUCTIONS(32, "%16", "%17", "%18", "%19", "%20", "%21")
INSTRUCTIONS(48, "%24", "%25", "%26", "%27", "%28", "%29")
INSTRUCTIONS(64, "%32", "%33", "%34", "%35", "%36", "%37")
INSTRUCTIONS(80, "%40", "%41", "%42", "%43", "%44", "%45")
INSTRUCTIONS(96, "%48", "%49", "%50", "%51", "%52", "%53")
INSTRUCTIONS(112, "%56", "%57", "%58", "%59", "%60", "%61")
INSTRUCTIONS(128, "%64", "%65", "%66", "%67", "%68", "%69")
INSTRUCTIONS(176, "%88", "%89", "%90", "%91", "%92", "%93")
INSTRUCTIONS(192, "%96", "%97", "%98", "%99", "%100", "%101")
INSTRUCTIONS(256, "%128", "%129", "%130", "%131", "%132", "%133")

#undef INSTRUCTIONS
#undef WGMMA
#undef WGMMA_OF

// Must come between a thread's last access to a register and a wgmma that uses that register.
__device__ __forceinline__ void fence_registers() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Emits nothing, but keeps the compiler from moving work on the registers past this point.
template <int kColumns>
__device__ __forceinline__ void pin_registers(Fragment<16, kColumns>& x) {
  x.for_each([](int, int, float& value) { asm volatile("" : "+f"(value)::"memory"); });
}

// Waits until at most kPending groups of products are still running. `sums` are the accumulators of
// the groups that have then finished.
template <int kPending, typename... Sums>
__device__ __forceinline__ void await_products(Sums&... sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
  (pin_registers(sums), ...);
}

}  // namespace ulysses4j::hopper
