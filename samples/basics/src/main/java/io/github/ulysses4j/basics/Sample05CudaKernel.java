package io.github.ulysses4j.basics;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.Dim3;
import java.lang.foreign.MemorySegment;

/** The bindings alone: allocate device memory, and launch a custom kernel on it. */
public final class Sample05CudaKernel {
  private static final int COUNT = 1000;
  private static final int THREADS = 256;

  /** x[i] *= factor, for i below count. A fatbin or a cubin from nvcc loads in the same way. */
  private static final String PTX =
      """
      .version 8.0
      .target sm_75
      .address_size 64
      .visible .entry scale(.param .u64 x, .param .f32 factor, .param .u32 count) {
        .reg .pred %outside;
        .reg .u32 %block, %threads, %i, %count;
        .reg .u64 %x, %offset;
        .reg .f32 %value, %factor;
        mov.u32 %block, %ctaid.x;
        mov.u32 %threads, %ntid.x;
        mov.u32 %i, %tid.x;
        mad.lo.u32 %i, %block, %threads, %i;
        ld.param.u32 %count, [count];
        setp.ge.u32 %outside, %i, %count;
        @%outside ret;
        ld.param.u64 %x, [x];
        mul.wide.u32 %offset, %i, 4;
        add.u64 %x, %x, %offset;
        ld.param.f32 %factor, [factor];
        ld.global.f32 %value, [%x];
        mul.f32 %value, %value, %factor;
        st.global.f32 [%x], %value;
        ret;
      }
      """;

  private Sample05CudaKernel() {}

  /** Halves the numbers from 0 to 999 on the first GPU, and prints the last. */
  public static void main(String[] args) {
    float[] values = new float[COUNT];
    for (int i = 0; i < COUNT; i++) {
      values[i] = i;
    }
    MemorySegment host = MemorySegment.ofArray(values);

    try (var context = CudaContext.retainPrimary(Cuda.device(0));
        var stream = context.createStream();
        var module = context.loadModule(PTX.getBytes(UTF_8));
        var x = context.allocate(host.byteSize())) {
      stream.upload(x.address(), host);
      Dim3 grid = Dim3.of(Math.ceilDiv(COUNT, THREADS));
      module.function("scale").launch(stream, grid, Dim3.of(THREADS), 0, x, 0.5f, COUNT);
      stream.download(host, x.address()); // waits for the kernel
    }
    System.out.println("x[999] = " + values[999]);
  }
}
