package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.TokenRange;
import io.github.ulysses4j.memory.CudaDevice;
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

  /** Runs the call and returns true, or returns false if it is for the other kernels. */
  boolean tryForward(AttentionCall call, AttentionOutput into) {
    // The dispatcher refuses a call that is too long.
    long longest = Math.max(call.k().size(0), call.k().size(1));
    if (!enabled || longest > AttentionParams.MAX_LENGTH || !calls.includes(call)) {
      return false;
    }
    TokenRange keys = DecodeCalls.visibleKeys(call);
    var page = new Page(call.k(), call.v(), 0);
    try (var decoder = new CudaDecoder(gpu, new PageIndex(List.of(page)))) {
      decoder.forward(call, Band.of(call), keys.start(), keys.end(), into);
    }
    return true;
  }

  /** Loads the decode kernels, if a call on a part of this problem may need them. */
  void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    if (mayRun(layout, options)) {
      CudaDecoder.prepare(gpu, DecodeFamily.of(shape, false));
    }
  }

  /** Adds the pool block that decoding a part of this problem may take to the given ones. */
  long[] withScratch(
      long[] blocks, AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    if (!mayRun(layout, options)) {
      return blocks;
    }
    long bytes = calls.partialBytes(shape.valueDim());
    return LongStream.concat(LongStream.of(blocks), LongStream.of(bytes)).toArray();
  }

  private boolean mayRun(TokenLayout layout, AttentionOptions options) {
    return enabled && DecodeCalls.mayInclude(layout.length(), layout.keys().length(), options);
  }
}
