package io.github.ulysses4j.attention.cpu.decode;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.memory.Device;
import java.util.List;
import java.util.function.LongConsumer;

/**
 * Runs an ordinary forward call with few queries and many keys by flash-decoding, with K and V as
 * its only page.
 *
 * @param progress told how many query-key pairs a call visited
 */
public record CallDecoder(Device device, LongConsumer progress) {
  /**
   * The backward pass subtracts the lse from scores that it rounds as FlashAttention does, and not
   * as the decoder does. Above this magnitude, the difference would show in the gradients.
   */
  private static final float LARGEST_LSE = 256;

  /** Returns whether it has written the call's result. If not, FlashAttention must. */
  public boolean tryForward(AttentionCall call, AttentionOutput into) {
    if (call.queryLength() > PageKernel.FEW_QUERIES || !DecodeCalls.hasDecodableKeys(call)) {
      return false;
    }
    Queries queries = Queries.of(call);
    var page = new PageIndex(List.of(new Page(call.k(), call.v(), 0)));
    new FlashDecoder(device, page).forward(queries, into);
    for (float lse : into.lse().toFloatArray()) {
      if (Math.abs(lse) > LARGEST_LSE && lse != Float.NEGATIVE_INFINITY) {
        return false;
      }
    }
    progress.accept((long) (queries.visible().meanKeys() * (double) into.lse().elementCount()));
    return true;
  }
}
