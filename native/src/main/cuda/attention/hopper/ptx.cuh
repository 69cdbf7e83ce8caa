// Wrappers for the PTX instructions of sm_90a that the kernels use. wgmma, TMA and clusters have
// files of their own.
#pragma once

#include "../ptx.cuh"

namespace ulysses4j::hopper {

constexpr int kGroupWarps = 4;
constexpr int kGroupThreads = kGroupWarps * kLanes;

// True in one lane of the warp, and always the same one.
__device__ __forceinline__ bool elect_one() {
  uint32_t is;
  asm volatile("{ .reg .pred p; .reg .b32 l; elect.sync l|p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(is));
  return is;
}

// Tells ptxas that the lanes have converged after a branch, so that it can keep the rings and
// descriptors in uniform registers. No result depends on it. The label names it for .ci/mutants.py.
__device__ __forceinline__ void converge() { asm volatile("{ SITE_CONVERGE: bar.warp.sync -1; }"); }

template <int kRegisters>
__device__ __forceinline__ void decrease_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ __forceinline__ void increase_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kThreads>
__device__ __forceinline__ void arrive_named_barrier(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(kThreads) : "memory");
}

// Makes this thread's writes to shared memory visible to TMA and wgmma. A barrier must follow.
__device__ __forceinline__ void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A wait on an mbarrier traps after `polls` polls. Each poll may sleep for up to `nanoseconds`.
struct WaitLimit {
  uint32_t polls, nanoseconds;
};

struct Mbarrier {
  static constexpr int kBytes = 8;

  uint32_t address;

  __device__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals)
                 : "memory");
  }

  // Arrives once for the whole warp. It uses a predicate, because after a branch ptxas could no
  // longer assume that the warp's lanes are converged.
  __device__ void arrive() const {
    asm volatile(
        "{ .reg .pred p; .reg .b32 l; elect.sync l|p, -1;\n"
        "  @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(address)
        : "memory");
  }

  // Arrives, and announces the bytes that TMA will deliver. Only one lane may call it.
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  // Waits, with the whole warp, until the phase of this parity has completed. On a new barrier, a
  // wait for parity 1 returns at once. The first try has no time limit, which saves four
  // instructions.
  __device__ void wait(uint32_t parity, const WaitLimit& wait_limit) const {
    asm volatile(
        "{ .reg .pred ended, patient; .reg .u32 polls;\n"
        "  mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "  @ended bra.uni ENDED;\n"
        "  mov.u32 polls, 0;\n"
        "POLL:\n"
        "  mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1, %3;\n"
        "  @ended bra.uni ENDED;\n"
        "  add.u32 polls, polls, 1;\n"
        "  setp.le.u32 patient, polls, %2;\n"
        "  @patient bra.uni POLL;\n"
        "  trap;\n"
        "ENDED: }" ::"r"(address),
        "r"(parity), "r"(wait_limit.polls), "r"(wait_limit.nanoseconds)
        : "memory");
  }
};

// `to` must be aligned to 8 bytes.
__device__ __forceinline__ void add_pair_atomically(float* to, float x, float y) {
  asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to), "f"(x), "f"(y) : "memory");
}

// `to` must be aligned to 16 bytes.
__device__ __forceinline__ void add_quad_atomically(float* to, const float (&x)[4]) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(x[0]), "f"(x[1]),
               "f"(x[2]), "f"(x[3])
               : "memory");
}

// Waits, with the whole warp, until a word in global memory has at least this value.
__device__ __forceinline__ void await_at_least(const int* word, int least,
                                               const WaitLimit& wait_limit) {
  asm volatile(
      "{ .reg .pred ended, patient; .reg .u32 polls; .reg .s32 value;\n"
      "  mov.u32 polls, 0;\n"
      "POLL:\n"
      "  ld.acquire.gpu.global.s32 value, [%0];\n"
      "  setp.ge.s32 ended, value, %1;\n"
      "  vote.sync.all.pred ended, ended, -1;\n"
      "  @ended bra.uni ENDED;\n"
      "  add.u32 polls, polls, 1;\n"
      "  setp.le.u32 patient, polls, %2;\n"
      "  @patient bra.uni POLL;\n"
      "  trap;\n"
      "ENDED: }" ::"l"(word),
      "r"(least), "r"(wait_limit.polls)
      : "memory");
}

// Stores once for the whole warp, after every lane's earlier writes.
__device__ __forceinline__ void store_release(int* to, int x) {
  asm volatile(
      "{ .reg .pred p; .reg .b32 l;\n"
      "SITE_RELEASE: bar.warp.sync -1;\n"
      "  elect.sync l|p, -1;\n"
      "  @p st.release.gpu.global.b32 [%0], %1; }" ::"l"(to),
      "r"(x)
      : "memory");
}

__device__ __forceinline__ void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Stores four 8 x 8 matrices. Each lane passes the address of one row.
__device__ __forceinline__ void store_matrices(uint32_t row, const Operand& x) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row),
               "r"(x.r[0]), "r"(x.r[1]), "r"(x.r[2]), "r"(x.r[3])
               : "memory");
}

__device__ __forceinline__ void store_shared_floats(uint32_t to, const float (&x)[4]) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(to), "f"(x[0]), "f"(x[1]),
               "f"(x[2]), "f"(x[3])
               : "memory");
}

__device__ __forceinline__ void store_shared_quad(uint32_t to, int4 x) {
  asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(x.x), "r"(x.y), "r"(x.z),
               "r"(x.w)
               : "memory");
}

__device__ __forceinline__ int load_shared_word(uint32_t from) {
  int x;
  asm volatile("ld.shared.b32 %0, [%1];" : "=r"(x) : "r"(from) : "memory");
  return x;
}

}  // namespace ulysses4j::hopper
