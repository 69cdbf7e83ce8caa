package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.F64;
import static io.github.ulysses4j.memory.DType.I32;
import static io.github.ulysses4j.memory.DType.I64;
import static io.github.ulysses4j.memory.DType.U8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * What every {@link Device} must do. A subclass opens the device; each test gets a fresh one, and
 * closes it. The tests read and write elements only through copies, so they work on GPU memory too.
 */
public abstract class DeviceContract {
  private static final long SEED = 20230925;
  private static final double INFINITY = Double.POSITIVE_INFINITY;

  /** Ties, near-ties, the ends of each range and subnormals. Each is also tried negated. */
  private static final double[] AWKWARD = {
    0,
    0.5,
    1,
    1.5,
    2.5,
    0.1,
    255,
    255.9,
    256,
    257,
    259,
    2049,
    2051,
    65504,
    65519.999999,
    65520,
    0x1.01p0,
    0x1.03p0,
    0x1.0100000001p0,
    0x1.02ffffffffp0,
    0x1.002p0,
    0x1.006p0,
    0x1.0020000001p0,
    0x1.000001p0,
    0x1.000003p0,
    0x1p-24,
    0x1p-25,
    0x1.0000000001p-25,
    0x1.8p-24,
    0x1p-133,
    0x1p-134,
    0x1.0000000001p-134,
    0x1.8p-133,
    0x1p-149,
    0x1p-150,
    Double.MIN_VALUE,
    0x1010001,
    0x1p31,
    0x1p63,
    0x1.fep127,
    0x1.ffp127,
    Float.MAX_VALUE,
    Double.MAX_VALUE,
    INFINITY,
    Double.NaN
  };

  private Device device;
  private TensorArena arena;
  private MemoryPool pool;

  /** For subclasses. */
  protected DeviceContract() {}

  /** Opens a device with an empty pool of its own. */
  protected abstract Device openDevice();

  @BeforeEach
  void open() {
    device = openDevice();
    arena = TensorArena.on(device);
    pool = device.memory();
  }

  @AfterEach
  void close() {
    arena.close();
    long leaked = pool.liveBytes();
    device.close();
    assertThat(leaked).as("bytes still in use").isZero();
  }

  @Test
  void allocatesContiguousTensors() {
    Tensor tensor = arena.allocate(BF16, 2, 3, 5);
    assertThat(tensor.device()).isSameAs(device);
    assertThat(tensor.shape()).containsExactly(2, 3, 5);
    assertThat(tensor.stride(0)).isEqualTo(15);
    assertThat(tensor.byteSize()).isEqualTo(60);
    assertThat(tensor.isContiguous()).isTrue();
    assertThat(tensor).hasToString("bf16[2, 3, 5]");
  }

  @Test
  void handlesEmptyTensorsAndScalars() {
    Tensor empty = arena.allocate(F32, 3, 0).fill(1);
    assertThat(arena.copyOf(empty).add(empty).toFloatArray()).isEmpty();
    assertThat(pool.liveBytes()).isZero();
    assertThat(arena.allocate(F32).fill(7).toFloatArray()).containsExactly(7);
  }

  @ParameterizedTest
  @EnumSource
  void castsRoundOnceToNearestEvenOrTruncateAndSaturate(DType from) {
    double[] values =
        Arrays.stream(AWKWARD).flatMap(v -> Arrays.stream(new double[] {v, -v})).toArray();
    Tensor source = upload(from, values);
    for (DType to : DType.values()) {
      double[] expected = Arrays.stream(values).map(v -> cast(cast(v, from), to)).toArray();
      Tensor contiguous = arena.allocate(to, values.length).copyFrom(source);
      Tensor strided = arena.allocate(to, values.length, 2).select(1, 1).copyFrom(source);
      assertThat(download(contiguous)).as("to contiguous %s", to).isEqualTo(expected);
      assertThat(download(strided)).as("to strided %s", to).isEqualTo(expected);
    }
  }

  @Test
  void roundsWideIntegersOnce() {
    long tie = (1L << 60) + (1L << 36);
    Tensor source = uploadLongs(tie, tie + 1, -tie - 1, tie - 1);
    assertThat(arena.allocate(F32, 4).copyFrom(source).toFloatArray())
        .containsExactly(0x1p60f, 0x1.000002p60f, -0x1.000002p60f, 0x1p60f);
  }

  @Test
  void keepsEveryNanThroughNarrowingAndItsBitsThroughCopies() {
    int[] nans = {0x7f800001, 0x7fffffff, 0xffffffff};
    double[] allNan = {Double.NaN, Double.NaN, Double.NaN};
    Tensor source = arena.copyOf(Tensor.wrap(MemorySegment.ofArray(nans), F32, 3));
    assertThat(download(arena.allocate(BF16, 3).copyFrom(source))).isEqualTo(allNan);
    assertThat(download(arena.allocate(F16, 3).copyFrom(source))).isEqualTo(allNan);
    int[] copied = new int[3];
    Tensor.wrap(MemorySegment.ofArray(copied), F32, 3).copyFrom(source);
    assertThat(copied).isEqualTo(nans);
  }

  @ParameterizedTest
  @CsvSource({"F32,F32", "F32,BF16", "BF16,F32", "BF16,BF16", "F16,F32", "F16,F16", "F64,F16"})
  void addsGiveTheSameBitsWhateverTheStrides(DType to, DType from) {
    double[] old = new Random(SEED).doubles(2500, -4, 4).map(v -> cast(v, to)).toArray();
    double[] added = new Random(SEED + 1).doubles(2500, -4, 4).map(v -> cast(v, from)).toArray();
    old[0] = 1;
    added[0] = cast(0x1.000002p-8, from); // a bf16 tie only once the sum is rounded to f32
    double[] expected = new double[old.length];
    Arrays.setAll(
        expected, i -> to == F64 ? old[i] + added[i] : cast((float) (old[i] + added[i]), to));
    Tensor strided = arena.allocate(to, old.length, 2).select(1, 0).copyFrom(upload(to, old));
    assertThat(download(upload(to, old).add(upload(from, added)))).isEqualTo(expected);
    assertThat(download(strided.add(upload(from, added)))).isEqualTo(expected);
  }

  /** A GPU takes these rows 8, 4 or 1 elements at a time. */
  @ParameterizedTest
  @CsvSource({"8,40", "4,40", "8,36", "1,40", "8,37"})
  void castsAndAddsOfRowsChangeOnlyTheRows(int first, int width) {
    double[] old = smallIntegers(SEED, 70 * 56);
    double[] values = smallIntegers(SEED + 1, 70 * width);
    double[] expected = old.clone();
    for (int i = 0; i < values.length; i++) {
      expected[i / width * 56 + first + i % width] = 2 * values[i];
    }
    for (DType to : List.of(F32, BF16, F16)) {
      for (DType from : List.of(F32, BF16, F16)) {
        Tensor whole = upload(to, old);
        Tensor source = upload(from, values).reshape(70, width);
        whole.reshape(70, 56).slice(1, first, width).copyFrom(source).add(source);
        assertThat(download(whole)).as("%s to %s", from, to).isEqualTo(expected);
      }
    }
  }

  @Test
  void addsIntegersExactlyAndSaturates() {
    long[] sums = new long[3];
    Tensor.wrap(MemorySegment.ofArray(sums), I64, 3)
        .copyFrom(uploadLongs(1L << 60, Long.MAX_VALUE, Long.MIN_VALUE).add(uploadLongs(1, 1, -1)));
    assertThat(sums).containsExactly((1L << 60) + 1, Long.MAX_VALUE, Long.MIN_VALUE);
    assertThat(download(upload(U8, 250, 3).add(upload(I32, 10, -5)))).containsExactly(255, 0);
  }

  @ParameterizedTest
  @EnumSource
  void fillsOnlyTheView(DType dtype) {
    Tensor tensor = arena.allocate(dtype, 2, 5).fill(0);
    tensor.select(0, 0).slice(0, 1, 3).fill(1);
    tensor.select(1, 0).fill(1);
    assertThat(tensor.toFloatArray()).containsExactly(1, 1, 1, 1, 0, 1, 0, 0, 0, 0);
  }

  @Test
  void viewsShareTheirTensorsMemory() {
    Tensor matrix = upload(F32, 0, 1, 2, 3, 4, 5).reshape(2, 3);
    Tensor columns = matrix.transpose(0, 1);
    columns.unsqueeze(0).select(1, 2).fill(9);
    assertThat(columns.isContiguous()).isFalse();
    assertThat(columns.toFloatArray()).containsExactly(0, 3, 1, 4, 9, 9);
    assertThat(matrix.toFloatArray()).containsExactly(0, 1, 9, 3, 4, 9);
  }

  @Test
  void broadcastsASourceWithAStrideOfZero() {
    MemorySegment row = MemorySegment.ofArray(new float[] {1, 2});
    Tensor rows = Tensor.wrap(row, F32, new long[] {2, 2}, new long[] {0, 1});
    assertThat(arena.copyOf(rows).toFloatArray()).containsExactly(1, 2, 1, 2);
  }

  @Test
  void randomStridedViewsFollowTheirIndexFormulas() {
    var random = new Random(SEED);
    DType[] numbers = EnumSet.complementOf(EnumSet.of(BOOL)).toArray(DType[]::new);
    for (int round = 0; round < 400; round++) {
      long[] shape = random.longs(random.nextInt(5), round % 10 == 0 ? 0 : 1, 7).toArray();
      DType to = numbers[random.nextInt(numbers.length)];
      DType from = random.nextBoolean() ? to : numbers[random.nextInt(numbers.length)];
      boolean add = random.nextBoolean() && to.isFloatingPoint() == from.isFloatingPoint();
      checkViews(random, shape, to, from, add);
    }
  }

  @ParameterizedTest
  @CsvSource({"F32,F32,false", "F32,BF16,true", "BF16,F32,false", "I64,I32,true"})
  void viewsLargeEnoughToSplitFollowTheirIndexFormulas(DType to, DType from, boolean add) {
    var random = new Random(SEED + (to + " " + from).hashCode());
    // A CPU splits the work into items of 4 MiB, which here start and end within a row. A GPU
    // splits it into thread blocks of at most 4 KiB.
    long bytes = device instanceof CudaDevice ? 256 << 10 : 9 << 20;
    long rows = bytes / (7L * 1031 * to.byteSize());
    checkViews(random, new long[] {7, rows, 1031}, to, from, add);
  }

  private void checkViews(Random random, long[] shape, DType to, DType from, boolean add) {
    var target = StridedView.random(random, shape);
    var source = StridedView.random(random, shape);
    double[] expected = smallIntegers(random.nextLong(), target.parentCount());
    double[] values = smallIntegers(random.nextLong(), source.parentCount());
    Tensor flat = upload(to, expected);
    if (add) {
      target.of(flat).add(source.of(upload(from, values)));
    } else {
      target.of(flat).copyFrom(source.of(upload(from, values)));
    }
    int[] written = target.flatIndices();
    int[] read = source.flatIndices();
    for (int i = 0; i < written.length; i++) {
      expected[written[i]] = values[read[i]] + (add ? expected[written[i]] : 0);
    }
    assertThat(Arrays.mismatch(download(flat), expected))
        .as("first wrong element: %s to %s%s, add %s", from, to, Arrays.toString(shape), add)
        .isEqualTo(-1);
  }

  /** Returns whole numbers below 128, whose sums every type holds exactly. */
  private static double[] smallIntegers(long seed, int count) {
    var random = new SplittableRandom(seed);
    double[] values = new double[count];
    Arrays.setAll(values, _ -> random.nextInt(128));
    return values;
  }

  @Test
  void refusesOperandsThatDoNotMatch() {
    Tensor tensor = arena.allocate(F32, 2, 3);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> tensor.copyFrom(arena.allocate(F32, 3, 2)))
        .withMessageContainingAll("f32[3, 2]", "f32[2, 3]", "shapes must be equal");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> tensor.add(arena.allocate(I32, 2, 3)))
        .withMessageContaining("only one is floating-point");
  }

  @Test
  void refusesEveryUseAfterRelease() {
    Tensor open = arena.allocate(F32, 2);
    Tensor tensor = arena.allocate(F32, 2, 2);
    Tensor view = tensor.select(0, 1);
    arena.release(tensor);
    arena.release(tensor);
    List<ThrowingCallable> uses =
        List.of(
            () -> view.fill(0),
            () -> view.add(open),
            () -> open.copyFrom(view),
            () -> arena.copyOf(view),
            view::toFloatArray,
            view::retain);
    for (ThrowingCallable use : uses) {
      assertThatIllegalStateException().isThrownBy(use).withMessageContaining("f32[2] is closed");
    }
    assertThat(pool.liveBytes()).isEqualTo(MemoryPool.blockSize(open.byteSize()));
  }

  @Test
  void aClosedArenaClosesItsTensorsAndAllocatesNoMore() {
    Tensor tensor = arena.allocate(F32, 2);
    arena.close();
    assertThat(tensor.isOpen()).isFalse();
    assertThatIllegalStateException()
        .isThrownBy(() -> arena.allocate(F32, 1))
        .withMessageContaining("arena is closed");
  }

  @Test
  void refusesToReleaseAnotherArenasTensor() {
    try (var other = TensorArena.on(device)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> other.release(arena.allocate(F32, 1)))
          .withMessageContaining("not this arena's");
    }
  }

  @Test
  void aClosedDeviceKeepsItsTensorsButAllocatesNoMore() {
    Tensor tensor = upload(F32, 1, 2);
    device.close();
    assertThat(tensor.toFloatArray()).containsExactly(1, 2);
    assertThatIllegalStateException()
        .isThrownBy(() -> arena.allocate(F32, 1))
        .withMessageContaining("device is closed");
    arena.close();
    assertThat(pool.cachedBytes()).isZero();
  }

  @Test
  void aLeaseKeepsMemoryFromReuseUntilItIsClosed() {
    Tensor tensor = upload(F32, 1, 2);
    Tensor.Lease lease = tensor.retain();
    arena.release(tensor);
    arena.release(arena.allocate(F32, 2).fill(9));
    assertThat(lease.tensor().toFloatArray()).containsExactly(1, 2);
    lease.close();
    lease.close();
    assertThat(lease.tensor().isOpen()).isFalse();
    assertThat(pool.liveBytes()).isZero();
  }

  @Test
  void refusesToExceedTheLimitAndStaysUsable() {
    pool.setLimit(4096);
    arena.allocate(U8, 3072);
    assertThatExceptionOfType(MemoryLimitException.class)
        .isThrownBy(() -> arena.allocate(U8, 2048))
        .withMessageContainingAll("2.00 KiB", "3.00 KiB", "4.00 KiB", "Raise the limit");
    arena.allocate(U8, 1024);
    assertThat(pool.liveBytes()).isEqualTo(4096);
  }

  @Test
  void countsLiveAndPeakBytes() {
    arena.allocate(U8, 1024);
    arena.release(arena.allocate(U8, 2048));
    assertThat(pool.liveBytes()).isEqualTo(1024);
    assertThat(pool.peakBytes()).isEqualTo(3072);
    pool.resetPeak();
    assertThat(pool.peakBytes()).isEqualTo(1024);
  }

  @Test
  void repeatedStepsAskTheSystemForMemoryOnce() {
    for (int step = 0; step < 5; step++) {
      arena.release(arena.allocate(F32, 1000).fill(step));
    }
    assertThat(pool.systemAllocations()).isEqualTo(1);
  }

  @Test
  void anyThreadMayUseATensor() throws Exception {
    Tensor tensor = upload(F32, 1, 2);
    try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
      assertThat(threads.submit(tensor::toFloatArray).get()).containsExactly(1, 2);
    }
  }

  @Test
  void refusesTargetsThatOverlapWhatIsRead() {
    Tensor all = upload(F32, 0, 1, 2, 3, 4, 5, 6, 7, 8);
    Tensor square = all.reshape(3, 3);
    Tensor left = square.slice(1, 0, 2);
    Tensor right = square.slice(1, 1, 2);
    List<Tensor> rows = List.of(square.select(0, 0), square.select(0, 1));
    Tensor apart = arena.allocate(F32, 3);
    List<ThrowingCallable> misuses =
        List.of(
            () -> all.slice(0, 1, 8).copyFrom(all.slice(0, 0, 8)),
            () -> square.copyFrom(square.transpose(0, 1)),
            () -> right.copyFrom(left),
            () -> right.add(left),
            () -> device.copyAll(rows, rows.reversed()),
            () -> device.copyAll(List.of(apart, apart), rows));
    for (ThrowingCallable misuse : misuses) {
      assertThatIllegalArgumentException().isThrownBy(misuse).withMessageContaining("overlap");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Matmul.multiply(right, left, arena.allocate(F32, 2, 2)))
        .withMessageContaining("shares memory");
    assertThat(download(all)).containsExactly(0, 1, 2, 3, 4, 5, 6, 7, 8);
  }

  @Test
  void worksOnTheSameElementsAndOnViewsThatOnlyInterleave() {
    Tensor pairs = upload(F32, 1, 2, 3, 4, 5, 6).reshape(3, 2);
    pairs.copyFrom(pairs).add(pairs);
    pairs.select(1, 0).add(pairs.select(1, 1));
    device.copyAll(List.of(pairs), List.of(pairs));
    assertThat(download(pairs.reshape(6))).containsExactly(6, 4, 14, 8, 22, 12);
  }

  @Nested
  class Ordering extends OrderingCases {
    Ordering() {
      super(() -> arena);
    }
  }

  @Nested
  class Products extends MatmulCases {
    Products() {
      super(() -> arena);
    }
  }

  @Nested
  class Hashes extends DigestCases {
    Hashes() {
      super(() -> arena);
    }
  }

  private Tensor upload(DType dtype, double... values) {
    Tensor host = Tensor.wrap(MemorySegment.ofArray(values), F64, values.length);
    return arena.allocate(dtype, values.length).copyFrom(host);
  }

  private Tensor uploadLongs(long... values) {
    return arena.copyOf(Tensor.wrap(MemorySegment.ofArray(values), I64, values.length));
  }

  private static double[] download(Tensor tensor) {
    double[] values = new double[Math.toIntExact(tensor.elementCount())];
    Tensor.wrap(MemorySegment.ofArray(values), F64, tensor.shape()).copyFrom(tensor);
    return values;
  }

  /** The reference conversion, in arithmetic and not on bits. */
  private static double cast(double value, DType dtype) {
    return switch (dtype) {
      case F64 -> value;
      case F32 -> (float) value;
      case BF16 -> round(value, 7, 127);
      case F16 -> round(value, 10, 15);
      case I64 -> (double) (long) value;
      case I32 -> (int) value;
      case U8 -> Math.clamp((long) value, 0, 255);
      case BOOL -> value != 0 ? 1 : 0;
    };
  }

  private static double round(double value, int fractionBits, int maxExponent) {
    double step =
        Math.scalb(1.0, Math.max(Math.getExponent(value), 1 - maxExponent) - fractionBits);
    double rounded = Math.rint(value / step) * step;
    return Math.getExponent(rounded) > maxExponent ? rounded * INFINITY : rounded;
  }
}
