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

/** A case's random data as row-major host arrays, already rounded to its type. Padding is NaN. */
public final class CaseInputs {
  public final AttentionCase spec;
  public final float[] q;
  public final float[] k;
  public final float[] v;
  public final float[] dout;
  public final float[] slopes;
  public final float[] sinks;
  public final float[] mask;
  public final MaskInputs masks;

  public CaseInputs(AttentionCase spec) {
    this.spec = spec;
    var random = new Random(spec.seed);
    q = normal(random, spec.qShape(), spec.amplitude);
    k = normal(random, spec.kShape(), spec.amplitude);
    v = normal(random, spec.vShape(), 1);
    dout = normal(random, spec.outShape(), 1);
    sinks = normal(random, new long[] {spec.heads}, 2);
    slopes = new float[spec.heads];
    for (int head = 0; head < spec.heads; head++) {
      slopes[head] = random.nextFloat(0.25f);
    }
    mask = new float[spec.blockSize == 0 ? 0 : count(spec.maskShape())];
    for (int i = 0; i < mask.length; i++) {
      mask[i] = random.nextInt(3) == 0 ? 0 : 1;
    }
    masks = new MaskInputs(spec);
    if (!spec.masks.isEmpty()) {
      ReferenceMask.poisonPadding(this);
    }
  }

  /** Returns inputs with Q = 0 and V[j] = j, so each output is the mean index of its keys. */
  public static CaseInputs ramp(AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    Arrays.fill(inputs.q, 0);
    for (int i = 0; i < inputs.v.length; i++) {
      int key = i / (spec.kvHeads * spec.valueDim) % spec.keys;
      inputs.v[i] = (float) key;
    }
    return inputs;
  }

  /** Makes the values the keys' first channels, as in latent attention. Returns these inputs. */
  public CaseInputs valuesFromKeys() {
    for (int i = 0; i < v.length; i++) {
      v[i] = k[i / spec.valueDim * spec.dim + i % spec.valueDim];
    }
    return this;
  }

  private float[] normal(Random random, long[] shape, float deviation) {
    float[] values = new float[count(shape)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) round(spec.dtype, deviation * random.nextGaussian());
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
    for (int row = 0; row < spec.batch; row++) {
      for (int query = 0; query < spec.queries; query++) {
        var seen = new ReferenceMask(this, row, query);
        for (int pair = 0; pair < spec.heads * spec.keys; pair++) {
          pairs += seen.sees(pair / spec.keys, pair % spec.keys) ? 1 : 0;
        }
      }
    }
    return pairs;
  }

  /** Returns the library's options for this case, with their tensors in the arena. */
  public AttentionOptions options(TensorArena arena) {
    var options = spec.causal ? AttentionOptions.causal() : AttentionOptions.full();
    options =
        options
            .withWindow(spec.left, spec.right)
            .withSoftcap(spec.softcap)
            .withDropout(spec.dropout, spec.seed);
    if (spec.scale != null) {
      options = options.withScale(spec.scale);
    }
    if (spec.documents != null) {
      options =
          spec.documents.length == 1
              ? options.withDocuments(spec.documents[0])
              : options.withDocumentsPerRow(spec.documents);
    }
    if (spec.blockSize != 0) {
      Tensor flags = arena.allocate(DType.BOOL, spec.maskShape());
      options =
          options.withBlockMask(
              flags.copyFrom(Tensor.wrap(mask, spec.maskShape())), spec.blockSize);
    }
    options = masks.addTo(options, arena);
    if (spec.alibi) {
      options = options.withAlibi(slopes);
    }
    if (spec.deterministic) {
      options = options.withDeterministicBackward();
    }
    return spec.sinks ? options.withSinks(arena.copyOf(Tensor.wrap(sinks, spec.heads))) : options;
  }
}
