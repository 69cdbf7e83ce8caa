package io.github.ulysses4j.jmh.gpu;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.US_ASCII;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.OperationsPerInvocation;

/** The host's time for a driver call, a kernel launch and an allocation of 1 MiB. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuCallBenchmark extends GpuBenchmark {
  private static final int LAUNCHES = 100;
  private static final long BYTES = 1 << 20;
  private static final String COUNT =
      """
      .version 7.0
      .target sm_70
      .address_size 64
      .visible .entry count(.param .u64 counter) {
        .reg .b64 address;
        ld.param.u64 address, [counter];
        red.global.add.u64 [address], 1;
        ret;
      }
      """;

  private final MemorySegment version = Arena.ofAuto().allocate(JAVA_INT);
  private CudaFunction kernel;
  private Tensor counter;
  private long counterAddress;
  private long launches;
  private boolean answered;

  @Override
  void prepare() {
    kernel = device.load(COUNT.getBytes(US_ASCII)).function("count");
    counter = arena.allocate(DType.I64).fill(0);
    counterAddress = device.addressOf(counter);
  }

  @Benchmark
  public void rawCall() {
    CudaException.check(cuda_h.cuDriverGetVersion(version), "cuDriverGetVersion");
    answered = version.get(JAVA_INT, 0) > 0;
  }

  /** Makes the context current, asks whether the stream is idle, and restores the context. */
  @Benchmark
  public void checkedCall() {
    answered |= device.stream().query();
  }

  @Benchmark
  @OperationsPerInvocation(LAUNCHES)
  public void queuedLaunch() {
    launch(LAUNCHES);
  }

  @Benchmark
  public void awaitedLaunch() {
    launch(1);
  }

  @Benchmark
  public void poolAllocation() {
    Tensor tensor = arena.allocate(DType.U8, BYTES);
    answered = device.addressOf(tensor) != 0;
    arena.release(tensor);
  }

  @Benchmark
  public void driverAllocation() {
    try (var buffer = device.context().allocate(BYTES)) {
      answered = buffer.address() != 0;
    }
  }

  private void launch(int times) {
    for (int i = 0; i < times; i++) {
      kernel.launch(device.stream(), Dim3.of(1), Dim3.of(1), 0, counterAddress);
    }
    device.synchronize();
    launches += times;
    answered = true;
  }

  @Override
  void check() {
    if (!answered) {
      throw new WrongResultException("The number of answers", 0, "more");
    }
    expect("the count of launches", counter, new float[] {(float) launches});
  }
}
