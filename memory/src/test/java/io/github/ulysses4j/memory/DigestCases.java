package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.I64;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.internal.TensorDigest;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The part of {@link DeviceContract} about the digests by which ranks compare tensors. */
abstract class DigestCases {
  private static final long SEED = 20230925;

  private final Supplier<TensorArena> arenas;

  DigestCases(Supplier<TensorArena> arenas) {
    this.arenas = arenas;
  }

  @ParameterizedTest
  @EnumSource(names = {"U8", "BF16", "F64"})
  void aDigestDependsOnTheElementsAndNotOnStridesOrDevice(DType dtype) {
    TensorArena arena = arenas.get();
    var random = new Random(SEED);
    float[] values = new float[3 * 5 * 131];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextInt(200);
    }
    Tensor dense = arena.allocate(dtype, 3, 5, 131).copyFrom(Tensor.wrap(values, 3, 5, 131));
    Tensor inset = arena.allocate(dtype, 3, 6, 133).slice(1, 1, 5).slice(2, 1, 131);
    Tensor turned = arena.allocate(dtype, 131, 5, 3).transpose(0, 2);
    Tensor host = Tensor.wrap(MemorySegment.ofArray(new long[values.length]), dtype, 3, 5, 131);
    long digest = digestOf(dense);

    for (Tensor other : List.of(inset, turned, host)) {
      assertThat(digestOf(other.copyFrom(dense))).isEqualTo(digest);
    }
    inset.select(0, 2).select(0, 4).slice(0, 130, 1).fill(255);
    assertThat(digestOf(inset)).as("with the last element changed").isNotEqualTo(digest);
    turned.select(0, 0).copyFrom(dense.select(0, 1));
    turned.select(0, 1).copyFrom(dense.select(0, 0));
    assertThat(digestOf(turned)).as("with two parts swapped").isNotEqualTo(digest);

    Tensor blocks = arena.allocate(dtype, 2, 4096).fill(0);
    blocks.select(0, 0).fill(1);
    long first = digestOf(blocks);
    blocks.fill(0).select(0, 1).fill(1);
    assertThat(digestOf(blocks)).as("with whole blocks swapped").isNotEqualTo(first);
  }

  private long digestOf(Tensor values) {
    Tensor digest = arenas.get().allocate(I64, 1);
    TensorDigest.write(digest, values);
    long[] bits = new long[1];
    Tensor.wrap(MemorySegment.ofArray(bits), I64, 1).copyFrom(digest);
    return bits[0];
  }
}
