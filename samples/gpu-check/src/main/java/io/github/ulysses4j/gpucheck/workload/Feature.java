package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Locale;

/** What sets a problem apart from plain attention in bf16. gpu_problem.py has the same values. */
public enum Feature {
  NONE,
  /** A cap of 5. The scores have a deviation of 1, so the cap changes the large ones. */
  SOFTCAP,
  /** ALiBi, with slopes that fall geometrically to 1/256. */
  ALIBI,
  /** Dropout of 0.1. */
  DROPOUT,
  /** A block mask that shows every fourth diagonal of blocks, and the first block of keys. */
  BLOCKS,
  /** The deterministic backward pass. */
  DETERMINISTIC,
  /** Inputs and results in f32. */
  F32,
  /** Latent attention, in which V is a view of the first columns of K. */
  LATENT;

  /** Adds this feature to the options of a problem. A block mask is in host memory. */
  AttentionOptions addTo(AttentionOptions options, int heads, int tokens) {
    return switch (this) {
      case NONE, F32, LATENT -> options;
      case SOFTCAP -> options.withSoftcap(5);
      case ALIBI -> options.withAlibi(slopes(heads));
      case DROPOUT -> options.withDropout(0.1, 1);
      case BLOCKS -> withBlockMask(options, tokens);
      case DETERMINISTIC -> options.withDeterministicBackward();
    };
  }

  private static float[] slopes(int heads) {
    float[] slopes = new float[heads];
    for (int head = 0; head < heads; head++) {
      slopes[head] = (float) Math.pow(2, -8.0 * (head + 1) / heads);
    }
    return slopes;
  }

  /** Blocks have 128 tokens, or 8 in the emulator's tiny problems. */
  private static AttentionOptions withBlockMask(AttentionOptions options, int tokens) {
    int size = tokens >= 1024 ? 128 : 8;
    int blocks = Math.ceilDiv(tokens, size);
    byte[] shown = new byte[blocks * blocks];
    for (int query = 0; query < blocks; query++) {
      for (int key = 0; key < blocks; key++) {
        shown[query * blocks + key] = (byte) (key == 0 || (query - key) % 4 == 0 ? 1 : 0);
      }
    }
    Tensor mask = Tensor.wrap(MemorySegment.ofArray(shown), DType.U8, 1, blocks, blocks);
    return options.withBlockMask(mask, size);
  }

  /** Returns the name in lower case, as point names and JSON requests have it. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
