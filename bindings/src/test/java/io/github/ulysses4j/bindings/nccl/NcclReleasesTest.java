package io.github.ulysses4j.bindings.nccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.bindings.IsolatedJvm;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * The quirks of NCCL's older releases. Each release runs in a new JVM, since a process can load
 * only one NCCL.
 */
@NeedsGpu(devices = 2, nccl = true, emulator = true)
class NcclReleasesTest {
  @ParameterizedTest
  @ValueSource(strings = {"2.23.4", "2.26.2"})
  void givesTheSameResultsOnAnOlderRelease(String version, @TempDir Path folder) throws Exception {
    String out =
        new IsolatedJvm(folder)
            .onTheEmulator()
            .variable("NCCL_EMULATOR_VERSION", version)
            .run(NcclReleasesTest.class);

    assertThat(out.strip()).isEqualTo("NCCL " + version + " reported []");
  }

  public static void main(String[] arguments) throws Exception {
    for (Thread.Builder kind : new Thread.Builder[] {Thread.ofPlatform(), Thread.ofVirtual()}) {
      NcclTestRank.run(2, kind, NcclReleasesTest::aLoneSendArrives);
      NcclTestRank.run(2, kind, NcclReleasesTest::aThreadEndsAfterItsCall);
      NcclTestRank.run(2, kind, NcclReleasesTest::oneThreadUsesSeveralCommunicators);
      NcclTestRank.run(1, kind, NcclReleasesTest::aThreadGoesOnAfterAFailedStart);
    }
    NcclTestRank.run(2, NcclReleasesTest::aThreadEndsAfterAnotherAbortsItsCall);
    System.out.println("NCCL " + Nccl.library().version() + " reported " + Emulator.takeReports());
  }

  private static void aLoneSendArrives(NcclTestRank rank) {
    long address = rank.bufferOf(rank.number + 7);
    try (var comm = rank.join()) {
      if (rank.number == 0) {
        comm.send(address, 1, NcclType.INT32, 1, rank.stream);
      } else {
        comm.receive(address, 1, NcclType.INT32, 0, rank.stream);
      }
      // The copy is ordered only by the stream, so the transfer must already be queued there.
      long copy = rank.stream.allocate(4);
      rank.stream.copy(copy, address, 4);
      assertThat(rank.read(comm, copy, 1)).containsExactly(7);
      rank.stream.free(copy);
    }
  }

  private static void aThreadEndsAfterItsCall(NcclTestRank rank) throws Exception {
    try (var comm = rank.join()) {
      for (int value = 1; value <= 3; value++) {
        int own = value;
        var sum = new FutureTask<>(() -> rank.sum(comm, own));
        Thread.ofPlatform().start(sum).join();
        assertThat(sum.get()).isEqualTo(2 * value);
      }
    }
  }

  private static void oneThreadUsesSeveralCommunicators(NcclTestRank rank) {
    try (var world = rank.join();
        var alone = world.split(rank.number, 0).orElseThrow();
        var borrowed = NcclComm.borrow(rank.context, alone.handle(), NcclTestRank.LONG_TIMEOUT)) {
      for (int round = 0; round < 3; round++) {
        assertThat(rank.sum(world, 1)).isEqualTo(2);
        assertThat(rank.sum(alone, 3)).isEqualTo(3);
        assertThat(rank.sum(borrowed, 4)).isEqualTo(4);
      }
    }
  }

  private static void aThreadGoesOnAfterAFailedStart(NcclTestRank rank) {
    assertThatExceptionOfType(NcclTimeoutException.class)
        .isThrownBy(() -> NcclComm.init(rank.context, Nccl.uniqueId(), 0, 2, Duration.ofMillis(1)));
    try (var comm = rank.join()) {
      assertThat(rank.sum(comm, 5)).isEqualTo(5);
    }
  }

  private static void aThreadEndsAfterAnotherAbortsItsCall(NcclTestRank rank) throws Exception {
    try (var comm = rank.join()) {
      if (rank.number == 0) {
        var split = new FutureTask<>(() -> catchThrowable(() -> comm.split(0, 0)));
        Thread thread = Thread.ofPlatform().start(split);
        while (thread.isAlive() && thread.getState() != Thread.State.TIMED_WAITING) {
          Thread.sleep(1);
        }
        comm.abort();
        assertThat(split.get()).hasMessageContaining("aborted");
      }
      rank.barrier();
    }
  }
}
