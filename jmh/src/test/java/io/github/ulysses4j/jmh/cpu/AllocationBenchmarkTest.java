package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.WrongResultException;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

class AllocationBenchmarkTest {
  @Test
  void everyAllocatorPassesTheCheckOnlyOnceItHasRun() {
    List<Consumer<AllocationBenchmark>> bodies =
        List.of(
            AllocationBenchmark::pool,
            AllocationBenchmark::confinedArena,
            AllocationBenchmark::sharedArena);
    for (var body : bodies) {
      var benchmark = new AllocationBenchmark();
      benchmark.bytes = "4K";
      benchmark.setUp();
      assertThatThrownBy(benchmark::check).isInstanceOf(WrongResultException.class);
      body.accept(benchmark);
      benchmark.check();
    }
  }
}
