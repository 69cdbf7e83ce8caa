package io.github.ulysses4j.jmh.cpu;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Opens an arena, allocates one block, touches its end and closes the arena: with the memory pool,
 * and with the JDK's arenas. The JDK zeroes the block and the pool does not, so the two do
 * different work, and at large sizes the JDK's time is mostly zeroing.
 */
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 2, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 300, timeUnit = TimeUnit.MILLISECONDS)
@State(Scope.Thread)
public class AllocationBenchmark extends TimedBenchmark {
  private static final int ALIGNMENT = 64;

  @Param({"4K", "64M"})
  public String bytes;

  private long size;
  private long readBack;

  @Setup
  public void setUp() {
    size = SizeParam.parse(bytes);
    readBack = -1;
  }

  @Benchmark
  public void pool() {
    try (var arena = TensorArena.on(Device.cpu())) {
      touch(arena.allocate(DType.U8, size).segment());
    }
  }

  @Benchmark
  public void confinedArena() {
    try (var arena = Arena.ofConfined()) {
      touch(arena.allocate(size, ALIGNMENT));
    }
  }

  @Benchmark
  public void sharedArena() {
    try (var arena = Arena.ofShared()) {
      touch(arena.allocate(size, ALIGNMENT));
    }
  }

  private void touch(MemorySegment block) {
    long last = size / Long.BYTES - 1;
    block.setAtIndex(JAVA_LONG, last, block.byteSize());
    readBack = block.getAtIndex(JAVA_LONG, last);
  }

  @TearDown
  public void check() {
    if (readBack != size) {
      throw new WrongResultException("The size of the block", readBack, size);
    }
  }
}
