package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;

/**
 * Attention inside a framework that has its own CUDA context, stream and memory. Only raw handles
 * and addresses are passed to the library, which queues its work on that framework's stream.
 */
public final class Sample10OwnStream {
  private static final int SEQ = 100;
  private static final int HEADS = 2;
  private static final int DIM = 64;

  private Sample10OwnStream() {}

  /** Acts as the framework, and prints the last token's output. */
  public static void main(String[] args) {
    short[] qkv = new short[SEQ * 3 * HEADS * DIM]; // f16 [1, seq, 3, heads, dim]
    for (int i = 0; i < qkv.length; i++) {
      int token = i / (3 * HEADS * DIM);
      boolean isValue = i / (HEADS * DIM) % 3 == 2;
      qkv[i] = Float.floatToFloat16(isValue ? token : 0);
    }
    short[] out = new short[SEQ * HEADS * DIM];

    try (var context = CudaContext.retainPrimary(Cuda.device(0));
        var stream = context.createStream();
        var qkvOnGpu = context.allocate(2L * qkv.length);
        var outOnGpu = context.allocate(2L * out.length);
        var lseOnGpu = context.allocate(4L * HEADS * SEQ)) {
      stream.upload(qkvOnGpu.address(), MemorySegment.ofArray(qkv));

      // Once, at start-up: the CUcontext and the CUstream become a device.
      try (var borrowed = CudaContext.borrow(context.handle());
          var gpu = CudaDevice.open(borrowed.borrowStream(stream.handle()));
          var world = Communicator.alone(gpu)) {
        attend(gpu, world, qkvOnGpu.address(), outOnGpu.address(), lseOnGpu.address());
        // The framework's next work on its stream sees the result, with no wait in between.
        stream.download(MemorySegment.ofArray(out), outOnGpu.address());
      }
    }
    System.out.println("out[99] = " + Float.float16ToFloat(out[out.length - 1]));
  }

  private static void attend(
      CudaDevice gpu, Communicator world, long qkvAt, long outAt, long lseAt) {
    // @start region=attention
    var attention = SequenceParallelAttention.ulysses(world);
    var layout = attention.layout(SEQ);
    long tokens = layout.localLength(world.rank());
    Tensor qkv = gpu.wrap(qkvAt, DType.F16, 1, tokens, 3, HEADS, DIM);
    Tensor out = gpu.wrap(outAt, DType.F16, 1, tokens, HEADS, DIM);
    var into = AttentionOutput.of(out, gpu.wrap(lseAt, DType.F32, 1, HEADS, tokens));
    var causal = AttentionOptions.causal();
    attention.forwardOnly(
        qkv.select(2, 0), qkv.select(2, 1), qkv.select(2, 2), layout, causal, into);
    // @end
  }
}
