package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/** A benchmark on the first GPU. It checks its result at the end, and refuses the emulator. */
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 2, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 3, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@State(Scope.Thread)
@SuppressWarnings("NullAway.Init") // open sets the fields
public abstract class GpuBenchmark extends TimedBenchmark {
  CudaDevice device;
  TensorArena arena;

  @Setup
  public void setUp() {
    GpuAvailability.require();
    open();
  }

  @TearDown
  public void tearDown() {
    try (var _ = device;
        var _ = arena) {
      try {
        check();
      } finally {
        release();
      }
    }
  }

  final void open() {
    device = CudaDevice.open(0);
    arena = TensorArena.on(device);
    prepare();
    device.synchronize();
  }

  abstract void prepare();

  /** Throws {@link WrongResultException} unless the benchmark has run and was right. */
  abstract void check();

  void release() {}

  static void expect(String what, Tensor actual, float[] expected) {
    float[] found = actual.toFloatArray();
    for (int i = 0; i < found.length; i++) {
      if (found[i] != expected[i]) {
        throw new WrongResultException("Element " + i + " of " + what, found[i], expected[i]);
      }
    }
  }

  /** Returns whole numbers from -3 to 3, which every type holds, in no regular order. */
  static float[] smallNumbers(long count) {
    float[] values = new float[Math.toIntExact(count)];
    for (int i = 0; i < values.length; i++) {
      values[i] = ((i * 0x9e3779b1) >>> 8) % 7 - 3;
    }
    return values;
  }
}
