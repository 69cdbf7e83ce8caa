package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.memory.DType;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;

/**
 * The sizes and options of one attention problem, over the whole sequence. Each setter changes this
 * case and returns it.
 */
public final class AttentionCase {
  public final int queries;
  public int keys;
  public long seed = TestSettings.SEED;
  public DType dtype = F32;
  public int batch = 1;
  public int heads = 2;
  public int kvHeads = 2;
  public int dim = 8;
  public int valueDim = 8;
  public boolean causal;
  public long left = -1;
  public long right = -1;
  public Float scale;
  public float softcap;
  public long[][] documents;
  public int blockSize;
  public boolean maskPerHead;
  public boolean alibi;
  public boolean deterministic;
  public boolean sinks;
  public float dropout;
  public float amplitude = 1;
  public CaseMasks masks = new CaseMasks();

  public AttentionCase(int length) {
    queries = length;
    keys = length;
  }

  /** Returns a case with GQA, two batch rows and every option at once. */
  public static AttentionCase withEveryOption(int length) {
    return new AttentionCase(length)
        .batch(2)
        .heads(6, 2)
        .dims(12, 7)
        .window(length / 2, length / 4)
        .scale(0.4f)
        .softcap(3)
        .documents(
            new long[] {0, length / 5, length}, new long[] {0, 0, length - length / 7, length})
        .blocks(11, true)
        .alibi()
        .sinks()
        .dropout(0.2f);
  }

  /** Returns a case with random sizes and options, and lengths up to {@code longest}. */
  public static AttentionCase random(long seed, int longest) {
    var random = new Random(seed);
    var spec = new AttentionCase(randomLength(random, longest)).seed(seed);
    int kvHeads = random.nextInt(1, 5);
    spec.batch(random.nextInt(1, 4)).heads(kvHeads * random.nextInt(1, 4), kvHeads);
    spec.dims(random.nextInt(1, 20), random.nextInt(1, 20));
    if (random.nextInt(3) == 0) {
      spec.keys(randomLength(random, longest));
    }
    return spec.randomOptions(random);
  }

  /** As {@link #random}, with {@link #randomMasks} for every other seed. */
  public static AttentionCase randomWithMasks(long seed, int longest) {
    AttentionCase spec = random(seed, longest);
    return seed % 2 == 0 ? spec : spec.randomMasks(new Random(seed + 2));
  }

  private static int randomLength(Random random, int longest) {
    return random.nextInt(random.nextInt(4) == 0 ? 9 : longest + 1);
  }

  public AttentionCase randomOptions(Random random) {
    dtype = List.of(F32, F32, BF16, F16).get(random.nextInt(4));
    causal = random.nextBoolean();
    if (random.nextInt(3) == 0) {
      left = random.nextInt(4) == 0 ? -1 : random.nextInt(keys + 1);
      right = random.nextInt(4) == 0 ? -1 : random.nextInt(keys + 1);
    }
    if (random.nextInt(4) == 0) {
      scale = random.nextFloat(-0.6f, 0.6f);
    }
    if (queries == keys && random.nextBoolean()) {
      documents = new long[random.nextBoolean() ? 1 : batch][];
      Arrays.setAll(
          documents,
          _ ->
              LongStream.concat(
                      LongStream.of(0, keys), random.longs(random.nextInt(5), 0, keys + 1L))
                  .sorted()
                  .toArray());
    }
    if (random.nextInt(4) == 0) {
      blocks(random.nextInt(1, 2 + keys / 3), random.nextBoolean());
    }
    softcap = random.nextInt(4) == 0 ? random.nextFloat(0.5f, 30) : 0;
    dropout = random.nextInt(4) == 0 ? random.nextFloat(0.7f) : 0;
    alibi = random.nextInt(4) == 0;
    sinks = random.nextInt(4) == 0;
    return this;
  }

  /** Adds some of padding, key ranges, a dense mask, a bias and a gradient through the lse. */
  public AttentionCase randomMasks(Random random) {
    return with(CaseMasks.random(this, random));
  }

  public AttentionCase with(CaseMasks masks) {
    this.masks = masks;
    return this;
  }

  public AttentionCase keys(int keys) {
    this.keys = keys;
    return this;
  }

  public AttentionCase seed(long seed) {
    this.seed = seed;
    return this;
  }

  public AttentionCase dtype(DType dtype) {
    this.dtype = dtype;
    return this;
  }

  public AttentionCase batch(int batch) {
    this.batch = batch;
    return this;
  }

  public AttentionCase heads(int heads, int kvHeads) {
    this.heads = heads;
    this.kvHeads = kvHeads;
    return this;
  }

  public AttentionCase dims(int dim, int valueDim) {
    this.dim = dim;
    this.valueDim = valueDim;
    return this;
  }

  public AttentionCase causal() {
    causal = true;
    return this;
  }

  public AttentionCase window(long left, long right) {
    this.left = left;
    this.right = right;
    return this;
  }

  public AttentionCase scale(float scale) {
    this.scale = scale;
    return this;
  }

  public AttentionCase softcap(float softcap) {
    this.softcap = softcap;
    return this;
  }

  /** Sets one row of boundaries for the whole batch, or one for each batch row. */
  public AttentionCase documents(long[]... documents) {
    this.documents = documents;
    return this;
  }

  /** Adds a random block mask that hides about a third of the blocks. */
  public AttentionCase blocks(int blockSize, boolean maskPerHead) {
    this.blockSize = blockSize;
    this.maskPerHead = maskPerHead;
    return this;
  }

  public AttentionCase deterministic() {
    deterministic = true;
    return this;
  }

  public AttentionCase alibi() {
    alibi = true;
    return this;
  }

  public AttentionCase sinks() {
    sinks = true;
    return this;
  }

  public AttentionCase dropout(float dropout) {
    this.dropout = dropout;
    return this;
  }

  /** Sets the standard deviation of q and k. */
  public AttentionCase amplitude(float amplitude) {
    this.amplitude = amplitude;
    return this;
  }

  /** Returns whether the case uses only options that every strategy takes, colai included. */
  public boolean isPlain() {
    return left == -1
        && right == -1
        && softcap == 0
        && documents == null
        && blockSize == 0
        && masks.isEmpty()
        && !alibi
        && !sinks
        && dropout == 0;
  }

  /** Removes the options that the strategy refuses. */
  public AttentionCase forStrategy(Strategy strategy) {
    if (strategy == Strategy.COLAI) {
      documents = null;
      masks = new CaseMasks();
      alibi = false;
      sinks = false;
      window(-1, -1).softcap(0).blocks(0, false).dropout(0);
    }
    return this;
  }

  /**
   * Keeps only one GQA group of two heads if the scheme never splits heads between ranks or stages.
   * More heads would only repeat the same kernel work, which is slow on the emulator.
   */
  public AttentionCase withFewHeadsIfUnsplit(Scheme scheme) {
    boolean unsplit = scheme.strategy() == Strategy.RING || scheme.strategy() == Strategy.DISTFLASH;
    return unsplit ? heads(2, 1) : this;
  }

  public long[] qShape() {
    return new long[] {batch, queries, heads, dim};
  }

  public long[] kShape() {
    return new long[] {batch, keys, kvHeads, dim};
  }

  public long[] vShape() {
    return new long[] {batch, keys, kvHeads, valueDim};
  }

  public long[] outShape() {
    return new long[] {batch, queries, heads, valueDim};
  }

  public long[] lseShape() {
    return new long[] {batch, heads, queries};
  }

  public long[] maskShape() {
    return new long[] {
      maskPerHead ? heads : 1, Math.ceilDiv(queries, blockSize), Math.ceilDiv(keys, blockSize)
    };
  }

  /** Returns the elements of dbias, which is 0 if the case has none. */
  public int biasGradientCount() {
    return masks.trainsBias ? CaseInputs.count(masks.bias.givenShape(this)) : 0;
  }

  public AttentionShape shape() {
    return AttentionShape.of(dtype, batch, heads, dim).withKvHeads(kvHeads).withValueDim(valueDim);
  }

  @Override
  public String toString() {
    return "seed %d: %s q%s v%s"
            .formatted(seed, dtype, Arrays.toString(qShape()), Arrays.toString(vShape()))
        + (causal ? ", causal" : "")
        + (left != -1 || right != -1 ? ", window " + left + "," + right : "")
        + (scale != null ? ", scale " + scale : "")
        + (softcap != 0 ? ", softcap " + softcap : "")
        + (documents != null ? ", documents " + Arrays.deepToString(documents) : "")
        + (blockSize != 0 ? ", blocks of " + blockSize + (maskPerHead ? " a head" : "") : "")
        + masks
        + (deterministic ? ", deterministic" : "")
        + (alibi ? ", ALiBi" : "")
        + (sinks ? ", sinks" : "")
        + (dropout != 0 ? ", dropout " + dropout : "")
        + (amplitude != 1 ? ", amplitude " + amplitude : "");
  }
}
