package io.github.ulysses4j.attention.strategy;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.SpiedAttention;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.MemoryLinks;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Checks that communication overlaps computation, without timing either. The test's link delivers a
 * message only while its sender or its receiver is in a kernel, and a kernel returns only when its
 * rank's transfers have ended. So a pass completes only if it starts each transfer before a kernel
 * and awaits it afterwards.
 */
class OverlapTest {
  private static final Duration LONG_TIMEOUT = Duration.ofSeconds(30);

  @ParameterizedTest(name = "{0} on {1} ranks, causal {2}")
  @CsvSource({
    "RING, 2, true",
    "RING, 4, true",
    "RING, 3, false",
    "DISTFLASH, 2, true",
    "DISTFLASH, 4, true",
    "DISTFLASH, 3, false"
  })
  void everyTransferRunsUnderAKernel(Strategy strategy, int ranks, boolean causal) {
    var link = run(Scheme.of(strategy), ranks, causal, false, LONG_TIMEOUT);
    assertThat(link.underKernels).isPositive();
  }

  @ParameterizedTest(name = "{0} on {1} ranks, ring {2}, {3} groups")
  @CsvSource({"ULYSSES, 4, 0, 8", "ALLGATHER, 4, 0, 8", "USP, 16, 8, 0"})
  void onlyTheFirstFetchAndTheLastReturnAreExposed(
      Strategy strategy, int ranks, int ring, int groups) {
    var link = run(TestSchemes.of(strategy, ring, groups), ranks, true, true, LONG_TIMEOUT);
    assertThat(link.underKernels).isGreaterThan(link.exposed);
  }

  @Test
  void theLinkStopsAPassThatDoesNotOverlap() {
    var plain = TestSchemes.of(Strategy.ULYSSES, 0, 1);
    assertThatThrownBy(() -> run(plain, 2, true, false, Duration.ofSeconds(1)))
        .hasStackTraceContaining("RankFailedException");
  }

  private static Gate run(
      Scheme scheme, int ranks, boolean causal, boolean exposesEnds, Duration timeout) {
    var spec = new AttentionCase(32).batch(2).heads(32, 32).dims(4, 4);
    var inputs = new CaseInputs(causal ? spec.causal() : spec);
    List<UngatedRun> expected = Ranks.call(ranks, world -> runUngated(world, scheme, inputs));
    var gate = new Gate(ranks, exposesEnds);
    List<Device> devices = Stream.generate(Device::openCpu).limit(ranks).toList();
    try {
      MemoryLinks.unbuffered()
          .withPayloadGate(gate::opensFor)
          .call(
              devices,
              timeout,
              world -> {
                int rank = world.rank();
                Consumer<AttentionCall> kernel = _ -> gate.during(rank, world::synchronize);
                try (var plain = RankSetup.of(world, scheme, inputs)) {
                  var setup =
                      plain.withLocalAttention(new SpiedAttention(world.device(), kernel, kernel));
                  gate.startPass(rank, expected.get(rank).forwardKernels());
                  try (var pass = setup.forward()) {
                    world.barrier().await();
                    gate.startPass(rank, expected.get(rank).backwardKernels());
                    new CaseResults(
                            AttentionOutput.of(pass.out(), pass.lse()),
                            pass.backward(setup.mine().dout()))
                        .assertSameBitsAs(expected.get(rank).results(), scheme);
                  }
                }
                return rank;
              });
    } finally {
      gate.openAll();
      devices.forEach(Device::close);
    }
    return gate;
  }

  private record UngatedRun(CaseResults results, int forwardKernels, int backwardKernels) {}

  private static UngatedRun runUngated(Communicator world, Scheme scheme, CaseInputs inputs) {
    int[] calls = new int[2];
    try (var setup = RankSetup.of(world, scheme, inputs)) {
      var spy = new SpiedAttention(world.device(), _ -> calls[0]++, _ -> calls[1]++);
      return new UngatedRun(setup.withLocalAttention(spy).step(), calls[0], calls[1]);
    }
  }

  /** Holds each message back until a kernel runs at one of its ends, and counts the bytes. */
  private static final class Gate {
    private record Held(int from, int to, long bytes, CompletableFuture<Boolean> opened) {}

    private final boolean exposesEnds;
    private final boolean[] inKernel;
    private final int[] finished;
    private final int[] total;
    private final List<Held> held = new ArrayList<>();
    long underKernels;
    long exposed;

    /**
     * With {@code exposesEnds}, bytes also pass before a rank's first kernel and after its last.
     */
    Gate(int ranks, boolean exposesEnds) {
      this.exposesEnds = exposesEnds;
      inKernel = new boolean[ranks];
      finished = new int[ranks];
      total = new int[ranks];
    }

    CompletionStage<?> opensFor(int from, int to, MemorySegment message) {
      var opened = new CompletableFuture<Boolean>();
      update(() -> held.add(new Held(from, to, message.byteSize(), opened)));
      return opened;
    }

    void startPass(int rank, int kernels) {
      update(
          () -> {
            finished[rank] = 0;
            total[rank] = kernels;
          });
    }

    void during(int rank, Runnable kernel) {
      update(() -> inKernel[rank] = true);
      kernel.run();
      update(
          () -> {
            inKernel[rank] = false;
            finished[rank]++;
          });
    }

    void openAll() {
      update(() -> Arrays.fill(inKernel, true));
    }

    private void update(Runnable change) {
      var open = new ArrayList<Held>();
      synchronized (this) {
        change.run();
        for (Held message : held) {
          if (inKernel[message.from()] || inKernel[message.to()]) {
            underKernels += message.bytes();
            open.add(message);
          } else if (exposesEnds
              && (finished[message.to()] == 0
                  || finished[message.from()] == total[message.from()])) {
            exposed += message.bytes();
            open.add(message);
          }
        }
        held.removeAll(open);
      }
      open.forEach(message -> message.opened().complete(true));
    }
  }
}
