package io.github.ulysses4j.jmh.cpu;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.openjdk.jmh.annotations.AuxCounters;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** One decoding step over a long KV cache on the CPU, beside a plain read of as many bytes. */
@Warmup(iterations = 2, time = 1)
@Measurement(iterations = 21, time = 100, timeUnit = TimeUnit.MILLISECONDS)
public class DecodeBenchmark extends TimedBenchmark {
  /** A cache whose tokens repeat with a prime period, so that the reference is quick. */
  @State(Scope.Thread)
  public static class Cache {
    private static final int PERIOD = 1021;

    /** BF16, F32, F16, or INT8 for bf16 in an int8 cache. */
    @Param({"BF16", "INT8"})
    public String type;

    @Param("256K")
    public String seq;

    /** Query heads and KV heads, such as {@code 32:8}. */
    @Param({"8:8", "32:8"})
    public String heads;

    @Param("128")
    public int dim;

    private Communicator world;
    private TensorArena arena;
    private KvCache cache;
    private Tensor q;
    private Tensor k;
    private Tensor v;
    private AttentionOutput output;
    private ReadBandwidth plain;
    private long length;

    @Setup
    public void setUp() {
      boolean int8 = type.equals("INT8");
      DType dtype = int8 ? DType.BF16 : DType.valueOf(type);
      length = SizeParam.parse(seq);
      world = Communicator.alone(Device.cpu());
      arena = TensorArena.on(world.device());
      plain = new ReadBandwidth(arena, cacheBytes(type, seq, heads, dim));
      q = random(dtype, 1, headCount(heads, 0));
      k = random(dtype, PERIOD, headCount(heads, 1));
      v = random(dtype, PERIOD + 1, headCount(heads, 1));
      KvCacheOptions storage = KvCacheOptions.defaults();
      var shape = AttentionShape.of(q, k, k);
      cache =
          KvCache.open(
              world, shape, AttentionOptions.causal(), int8 ? storage.withInt8() : storage);
      cache.prepare(length);
      while (cache.length() < length) {
        long count = Math.min(PERIOD, length - cache.length());
        var keysOnly = TokenLayout.contiguous(0, 1).withKeyLength(count);
        cache.attend(q.slice(1, 0, 0), k.slice(1, 0, count), v.slice(1, 0, count), keysOnly, arena);
      }
      output =
          AttentionOutput.of(
              arena.copyOf(q).fill(Double.NaN), arena.allocate(DType.F32, 1, q.size(2), 1));
    }

    /** Drops the last token, and decodes it again. */
    AttentionOutput step() {
      cache.truncate(length - 1);
      long last = (length - 1) % PERIOD;
      return cache.attend(
          q, k.slice(1, last, 1), v.slice(1, last, 1), TokenLayout.contiguous(1, 1), output);
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = world;
          var _ = arena;
          var _ = cache) {
        for (int head = 0; head < q.size(2); head++) {
          check(head, head * k.size(2) / q.size(2), head % dim);
        }
      }
    }

    private void check(int head, long kvHead, int column) {
      double total = 0;
      double weighted = 0;
      for (int key = 0; key < Math.min(length, PERIOD); key++) {
        double score = 0;
        for (int d = 0; d < dim; d++) {
          score += q.get(0, 0, head, d) * k.get(0, key, kvHead, d);
        }
        double weight =
            (double) Math.ceilDiv(length - key, PERIOD) * Math.exp(score / Math.sqrt(dim));
        total += weight;
        weighted += weight * v.get(0, key, kvHead, column);
      }
      double found = output.out().get(0, 0, head, column);
      double expected = weighted / total;
      if (!(Math.abs(found - expected) <= 1e-5 + Math.abs(expected) * 0x1p-8)) {
        throw new WrongResultException("The output of head " + head, found, expected);
      }
    }

    /** Every element is 1 or −1, which every type, int8 included, stores exactly. */
    private Tensor random(DType dtype, int tokens, int count) {
      var random = new Random(tokens);
      float[] values = new float[tokens * count * dim];
      for (int i = 0; i < values.length; i++) {
        values[i] = random.nextBoolean() ? 1 : -1;
      }
      return arena
          .allocate(dtype, 1, tokens, count, dim)
          .copyFrom(Tensor.wrap(values, 1, tokens, count, dim));
    }
  }

  /** The milliseconds that the last step and the last plain read took. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class LastTimes {
    public double step;
    public double plainRead;
  }

  /** A shared host's memory bandwidth changes within seconds, so the two are timed alternately. */
  @Benchmark
  public void turns(Cache cache, LastTimes times) {
    times.step = millis(cache::step);
    times.plainRead =
        IntStream.of(1, 2, 4)
            .mapToDouble(n -> millis(() -> cache.plain.read(n)))
            .min()
            .orElseThrow();
  }

  /** Returns the bytes of keys and values that one step reads. */
  public static long cacheBytes(String type, String seq, String heads, int dim) {
    // An int8 row has a 2-byte scale. Each page of 256 rows also has 8 bytes for each channel.
    int row = type.equals("INT8") ? dim + 2 + dim / 32 : dim * DType.valueOf(type).byteSize();
    return 2 * SizeParam.parse(seq) * headCount(heads, 1) * row;
  }

  private static int headCount(String heads, int index) {
    return Integer.parseInt(heads.split(":", 2)[index]);
  }
}
