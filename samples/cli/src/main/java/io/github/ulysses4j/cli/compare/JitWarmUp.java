package io.github.ulysses4j.cli.compare;

import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;

/** Tells when a warm-up is over: once the JIT has been nearly idle for a while, or time is up. */
final class JitWarmUp {
  /** The JVM reports a compilation's time only at its end, and a kernel's can take nearly 1 s. */
  private static final Duration INTERVAL = Duration.ofSeconds(1);

  private static final double QUIET_SHARE = 0.2;

  private final long start = System.nanoTime();
  private final Duration limit;
  private long intervalStart = start;
  private long compiledBefore = compiledMillis();

  JitWarmUp(Duration limit) {
    this.limit = limit;
  }

  boolean wantsAnotherRound() {
    long now = System.nanoTime();
    if (now - start >= limit.toNanos()) {
      return false;
    }
    if (now - intervalStart < INTERVAL.toNanos()) {
      return true;
    }
    long compiled = compiledMillis();
    boolean busy = (compiled - compiledBefore) / 1e3 > QUIET_SHARE * ((now - intervalStart) / 1e9);
    intervalStart = now;
    compiledBefore = compiled;
    return busy;
  }

  private static long compiledMillis() {
    CompilationMXBean jit = ManagementFactory.getCompilationMXBean();
    return jit != null && jit.isCompilationTimeMonitoringSupported()
        ? jit.getTotalCompilationTime()
        : 0;
  }
}
