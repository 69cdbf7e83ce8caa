package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.Random;

/** A case's random data as row-major host arrays, already rounded to its type. */
public final class CaseInputs {
  public final AttentionCase c;
  public final float[] q;
  public final float[] k;
  public final float[] v;
  public final float[] dout;
  public final float[] slopes;
  public final float[] sinks;
  public final float[] mask;

  public CaseInputs(AttentionCase c) {
    this.c = c;
    var random = new Random(c.seed);
    q = normal(random, c.qShape(), c.amplitude);
    k = normal(random, c.kShape(), c.amplitude);
    v = normal(random, c.vShape(), 1);
    dout = normal(random, c.outShape(), 1);
    sinks = normal(random, new long[] {c.heads}, 2);
    slopes = new float[c.heads];
    for (int head = 0; head < c.heads; head++) {
      slopes[head] = random.nextFloat(0.25f);
    }
    mask = new float[c.blockSize == 0 ? 0 : count(c.maskShape())];
    for (int i = 0; i < mask.length; i++) {
      mask[i] = random.nextInt(3) == 0 ? 0 : 1;
    }
  }

  /** Returns inputs with Q = 0 and V[j] = j, so each output is the mean index of its keys. */
  public static CaseInputs ramp(AttentionCase c) {
    var inputs = new CaseInputs(c);
    Arrays.fill(inputs.q, 0);
    for (int i = 0; i < inputs.v.length; i++) {
      int key = i / (c.kvHeads * c.valueDim) % c.keys;
      inputs.v[i] = (float) key;
    }
    return inputs;
  }

  private float[] normal(Random random, long[] shape, float deviation) {
    float[] values = new float[count(shape)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) round(c.dtype, deviation * random.nextGaussian());
    }
    return values;
  }

  public static int count(long[] shape) {
    return Math.toIntExact(Arrays.stream(shape).reduce(1, Math::multiplyExact));
  }

  public static double round(DType dtype, double x) {
    return switch (dtype) {
      case F32 -> (float) x;
      case F16 -> Float.float16ToFloat(Float.floatToFloat16((float) x));
      case BF16 -> {
        int bits = Float.floatToRawIntBits((float) x);
        yield Float.intBitsToFloat((bits + 0x7fff + ((bits >> 16) & 1)) & 0xffff0000);
      }
      default -> x;
    };
  }

  /** Counts the visible query-key pairs one by one. */
  public long countVisiblePairs() {
    long pairs = 0;
    for (int row = 0; row < c.batch; row++) {
      for (int head = 0; head < c.heads; head++) {
        for (int pair = 0; pair < c.queries * c.keys; pair++) {
          pairs += ReferenceAttention.sees(this, row, head, pair / c.keys, pair % c.keys) ? 1 : 0;
        }
      }
    }
    return pairs;
  }

  /** Returns the library's options for this case, with their tensors in the arena. */
  public AttentionOptions options(TensorArena arena) {
    var options = c.causal ? AttentionOptions.causal() : AttentionOptions.full();
    options =
        options.withWindow(c.left, c.right).withSoftcap(c.softcap).withDropout(c.dropout, c.seed);
    if (c.scale != null) {
      options = options.withScale(c.scale);
    }
    if (c.documents != null) {
      options =
          c.documents.length == 1
              ? options.withDocuments(c.documents[0])
              : options.withDocumentsPerRow(c.documents);
    }
    if (c.blockSize != 0) {
      Tensor flags = arena.allocate(DType.BOOL, c.maskShape());
      options =
          options.withBlockMask(flags.copyFrom(Tensor.wrap(mask, c.maskShape())), c.blockSize);
    }
    if (c.alibi) {
      options = options.withAlibi(slopes);
    }
    if (c.deterministic) {
      options = options.withDeterministicBackward();
    }
    return c.sinks ? options.withSinks(arena.copyOf(Tensor.wrap(sinks, c.heads))) : options;
  }
}
