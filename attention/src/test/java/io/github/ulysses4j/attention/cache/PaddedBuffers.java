package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import java.util.List;
import java.util.Random;

/** Draws ordinary calls with few queries over a padded batch, which has enough keys to decode. */
final class PaddedBuffers {
  private PaddedBuffers() {}

  static AttentionCase randomCase(long seed) {
    var random = new Random(seed);
    var spec = new AttentionCase(random.nextInt(1, 6)).seed(seed);
    spec.keys(random.nextInt(2100, 2400)).randomOptions(random);
    spec.blocks(0, false).dropout(0).documents = null;
    spec.window(random.nextBoolean() ? -1 : random.nextInt(2048, 2100), spec.right);
    spec.batch(random.nextInt(2, 4)).heads(random.nextInt(1, 4), 1).dims(16, 8);
    return spec.with(
        new CaseMasks().padding(pad(random, spec, spec.queries), pad(random, spec, spec.keys)));
  }

  /** One row has no padding. */
  private static Pad pad(Random random, AttentionCase spec, int length) {
    PadKind kind = List.of(PadKind.values()).get(random.nextInt(3));
    long[] sizes = random.longs(spec.batch, 0, length + 1L).toArray();
    sizes[1] = kind == PadKind.LEADING ? 0 : length;
    return new Pad(kind, sizes);
  }
}
