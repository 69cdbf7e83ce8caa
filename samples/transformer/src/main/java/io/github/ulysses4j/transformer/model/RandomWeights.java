package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.Tensor;
import java.util.function.LongConsumer;

/**
 * Initial weights: normally distributed matrices, norms of 1 and biases of 0. An element depends
 * only on the seed, its parameter's name and its index, so any number of ranks make the same model.
 */
public record RandomWeights(ModelConfig config, long seed) implements WeightSource {
  private static final int CHUNK = 1 << 20;
  private static final int ITEM = 1 << 14;
  private static final long GOLDEN = 0x9e3779b97f4a7c15L;

  @Override
  public void read(Parameter parameter, long from, Tensor into) {
    if (parameter.rows() == 0) {
      into.fill(parameter.name().endsWith(".bias") ? 0 : 1);
      return;
    }
    long key = parameter.name().chars().asLongStream().reduce(seed, (a, b) -> mix(a + GOLDEN) + b);
    long padRow = parameter.name().equals(ParameterGroup.EMBEDDING) ? config.padId() : -1;
    for (long done = 0; done < into.size(0); done += CHUNK) {
      float[] values = new float[(int) Math.min(CHUNK, into.size(0) - done)];
      long first = from + done;
      LongConsumer fill =
          item -> {
            for (int i = (int) item * ITEM; i < Math.min(values.length, (item + 1) * ITEM); i++) {
              long index = first + i;
              double deviation =
                  index / parameter.columns() == padRow ? 0 : config.initialDeviation();
              values[i] = (float) (deviation * normal(mix(mix(key) + index * GOLDEN)));
            }
          };
      into.device().workers().forEach(Math.ceilDiv(values.length, ITEM), _ -> fill);
      into.slice(0, done, values.length).copyFrom(Tensor.wrap(values, values.length));
    }
  }

  /** The Box-Muller transform, on the two 32-bit halves of the bits. */
  private static double normal(long bits) {
    double radius = Math.sqrt(-2 * Math.log((double) ((bits >>> 32) + 1) * 0x1p-32));
    return radius * Math.cos((int) bits * (0x1p-31 * Math.PI));
  }

  /** SplitMix64's finaliser. */
  private static long mix(long value) {
    long z = (value ^ (value >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }
}
