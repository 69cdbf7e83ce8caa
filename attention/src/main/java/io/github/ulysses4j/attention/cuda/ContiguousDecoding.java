package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.stream.LongStream;

/**
 * Runs an ordinary forward call with few queries and many keys on a decode kernel, with K and V as
 * its only page. {@link DecodeCalls} says which calls those are.
 */
final class ContiguousDecoding {
  private final CudaDevice gpu;
  private final DecodeCalls calls;
  private final boolean enabled;

  ContiguousDecoding(CudaDevice gpu, KernelSettings settings) {
    this.gpu = gpu;
    calls = new DecodeCalls(gpu.gpu().multiprocessors());
    enabled = settings.kernels() == Kernels.AUTO;
  }

  boolean includes(AttentionCall call) {
    // The dispatcher refuses a call that is too long.
    long longest = Math.max(call.k().size(0), call.k().size(1));
    return enabled && longest <= AttentionParams.MAX_LENGTH && calls.includes(call);
  }

  /** The decode kernels cannot merge into a result, so {@code merges} takes a partial one. */
  void forward(AttentionCall call, AttentionOutput into, boolean merges) {
    if (merges) {
      try (var scratch = TensorArena.on(gpu)) {
        var partial = ForwardResult.allocate(scratch::allocate, DType.F32, into.out().shape());
        forward(call, partial.asOutput(), false);
        into.merge(partial.asOutput());
      }
      return;
    }
    var page = new Page(call.k(), call.v(), 0);
    try (var decoder = new CudaDecoder(gpu, new PageIndex(List.of(page)))) {
      decoder.forward(Queries.of(call), call, into);
    }
  }

  /** Returns the sizes of a partial result's output and lse. */
  static long[] partialBytes(AttentionCall call) {
    long lse = call.q().size(0) * call.q().size(1) * call.q().size(2) * Float.BYTES;
    return new long[] {lse * call.v().size(3), lse};
  }

  /** Loads the decode kernels, if a call on a part of this problem may need them. */
  void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    if (mayRun(layout, options)) {
      CudaDecoder.prepare(gpu, DecodeFamily.of(shape, false));
    }
  }

  /** Adds the pool blocks that decoding a part of this problem may take to the given ones. */
  long[] withScratch(
      long[] blocks, AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    if (!mayRun(layout, options)) {
      return blocks;
    }
    LongStream.Builder own = LongStream.builder().add(calls.partialBytes(shape.valueDim()));
    if (SequenceMask.of(options, layout.length(), layout.keys().length()).rows().size() > 1) {
      own.add(DecodeSplits.tableBytes(shape.batch()));
    }
    return LongStream.concat(LongStream.of(blocks), own.build()).toArray();
  }

  private boolean mayRun(TokenLayout layout, AttentionOptions options) {
    return enabled && DecodeCalls.mayInclude(layout.length(), layout.keys().length(), options);
  }
}
