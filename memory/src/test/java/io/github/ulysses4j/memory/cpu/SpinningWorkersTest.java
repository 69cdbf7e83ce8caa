package io.github.ulysses4j.memory.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

class SpinningWorkersTest {
  /**
   * The pauses range from 0 to twice the spin time, so some tasks arrive just as a thread gives up.
   */
  @Test
  void everyTaskRunsOnceAndTheThreadsThenLeave() throws InterruptedException {
    var runs = new AtomicInteger();
    var pool = Executors.newFixedThreadPool(3);
    var spinning = new SpinningWorkers(pool, () -> false);

    for (int round = 0; round < 500; round++) {
      var ended = new CountDownLatch(1 + round % 4);
      for (int task = 0; task <= round % 4; task++) {
        spinning.execute(
            () -> {
              runs.incrementAndGet();
              ended.countDown();
            });
      }
      assertThat(ended.await(1, TimeUnit.MINUTES)).isTrue();
      LockSupport.parkNanos(round % 20 * SpinningWorkers.SPIN_NANOS / 10);
    }
    pool.shutdown();

    assertThat(pool.awaitTermination(1, TimeUnit.MINUTES)).isTrue();
    assertThat(runs).hasValue(1250);
  }
}
