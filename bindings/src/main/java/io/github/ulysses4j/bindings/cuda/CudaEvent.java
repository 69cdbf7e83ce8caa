package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.OutParameters;
import java.lang.foreign.MemorySegment;
import java.time.Duration;

/**
 * A point in a stream, for which the host or other streams can wait. One that was never recorded
 * counts as reached. Any number of threads may use it, and its maker closes it.
 */
public final class CudaEvent extends CudaResource {
  private final MemorySegment handle;
  private final boolean timing;

  private CudaEvent(CudaContext context, long handle, boolean timing) {
    super(context, true);
    this.handle = MemorySegment.ofAddress(handle);
    this.timing = timing;
  }

  static CudaEvent create(CudaContext context, boolean timing) {
    int flags = timing ? cuda_h.CU_EVENT_DEFAULT() : cuda_h.CU_EVENT_DISABLE_TIMING();
    return new CudaEvent(
        context, context.fetch("cuEventCreate", out -> cuda_h.cuEventCreate(out, flags)), timing);
  }

  /** Returns the {@code CUevent}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /** Moves the event to the end of what is now queued on a stream of its own context. */
  public void record(CudaStream stream) {
    stream.checkIn(context(), "event");
    context().run("cuEventRecord", () -> cuda_h.cuEventRecord(handle(), stream.handle()));
  }

  /** Tells, without waiting, whether the GPU has reached it. */
  public boolean query() {
    return context().isReady("cuEventQuery", () -> cuda_h.cuEventQuery(handle()));
  }

  /** Waits until the GPU has reached it. */
  public void synchronize() {
    context().runBlocking("cuEventSynchronize", () -> cuda_h.cuEventSynchronize(handle()));
  }

  /** Returns the GPU's time from one recorded timing event to this one, waiting if it must. */
  public Duration elapsedSince(CudaEvent start) {
    if (!timing || !start.timing) {
      throw new IllegalArgumentException(
          "An event keeps no time. Make both with createTimingEvent.");
    }
    if (!start.query() || !query()) {
      start.synchronize();
      synchronize();
    }
    int bits =
        OutParameters.ofInt(
            out -> {
              if (Cuda.DRIVER.has("cuEventElapsedTime_v2")) {
                context()
                    .run(
                        "cuEventElapsedTime_v2",
                        () -> cuda_h.cuEventElapsedTime_v2(out, start.handle(), handle()));
              } else {
                context()
                    .run(
                        "cuEventElapsedTime",
                        () -> cuda_h.cuEventElapsedTime(out, start.handle(), handle()));
              }
            });
    float milliseconds = Float.intBitsToFloat(bits);
    return Duration.ofNanos(Math.round(milliseconds * 1e6));
  }

  @Override
  protected void release() {
    context().run("cuEventDestroy_v2", () -> cuda_h.cuEventDestroy_v2(handle));
  }
}
