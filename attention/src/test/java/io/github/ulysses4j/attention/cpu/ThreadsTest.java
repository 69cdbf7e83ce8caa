package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.concurrent.CancellationException;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class ThreadsTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  static Stream<AttentionCase> cases() {
    return Stream.of(
        AttentionCase.withEveryOption(500),
        AttentionCase.withEveryOption(300).dtype(BF16),
        new AttentionCase(2200).heads(1, 1).causal(),
        new AttentionCase(700).keys(1100).heads(2, 1).window(300, 70).alibi(),
        new AttentionCase(1100).heads(1, 1).blocks(50, false).alibi(),
        new AttentionCase(2200).keys(300).heads(2, 1).blocks(128, true).dropout(0.25f),
        new AttentionCase(1100)
            .heads(1, 1)
            .with(
                new CaseMasks()
                    .ranges(RangeKind.TWO_LISTED)
                    .keyMask(KeyMaskKind.HOLES)
                    .mask(BOOL, "qk")));
  }

  /** Axes over which dbias is summed. The rows' padding makes their strips differ. */
  static Stream<AttentionCase> summedBiases() {
    return Stream.of("bhqk", "hqk", "bqk", "qk", "bhk", "k", "bhq", "q", "h", "")
        .map(
            axes -> new CaseMasks().trainableBias(F32, axes).padding(PadKind.LEFT, 300, 230).dlse())
        .map(masks -> new AttentionCase(300).batch(2).heads(4, 2).dims(4, 4).causal().with(masks));
  }

  @ParameterizedTest
  @MethodSource({"cases", "summedBiases"})
  void givesTheSameBitsOnAnyNumberOfThreads(AttentionCase c) {
    var inputs = new CaseInputs(c);
    CaseResults alone = run(inputs, 1);
    for (int threads : new int[] {2, 3, 7}) {
      run(inputs, threads).assertSameBitsAs(alone, threads + " threads; " + c);
    }
  }

  @ParameterizedTest(name = "{0} threads, {1} passes before")
  @CsvSource({"1, 0", "1, 1", "3, 0", "3, 1"})
  void anInterruptCancelsEitherPass(int threads, int passesBefore) {
    long pairs = 4L * 2048 * 2048;
    var inputs = new CaseInputs(new AttentionCase(2048).heads(4, 4).dtype(BF16));
    Thread caller = Thread.currentThread();
    var visited = new AtomicLong();
    try (var executor = Executors.newCachedThreadPool();
        var device = Device.openCpu(executor, threads);
        var arena = TensorArena.on(device)) {
      LongConsumer interrupter =
          count -> {
            if (visited.addAndGet(count) > passesBefore * pairs) {
              caller.interrupt();
            }
          };
      Runnable passes =
          new LocalAttentionRunner(LocalAttention.on(device, interrupter), arena)
              .repeatable(inputs);
      long live = device.memory().liveBytes();
      Throwable thrown = catchThrowable(passes::run);
      assertThat(Thread.interrupted()).as("interrupt status").isTrue();
      assertThat(thrown).isInstanceOf(CancellationException.class);
      assertThat(device.memory().liveBytes()).isEqualTo(live);
      if (threads == 1) { // other threads may finish many items before the caller sees it
        assertThat(visited.get()).isLessThan((passesBefore + 1) * pairs);
      }
    }
  }

  private static CaseResults run(CaseInputs inputs, int threads) {
    try (var executor = Executors.newCachedThreadPool();
        var device = Device.openCpu(executor, threads);
        var arena = TensorArena.on(device)) {
      return new LocalAttentionRunner(LocalAttention.on(device), arena).whole(inputs);
    }
  }
}
