package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.function.ToIntFunction;

/**
 * A point in a stream, for which the host or other streams can wait. An event that was never
 * recorded counts as reached. Any number of threads may use an event, and its creator closes it.
 */
public final class CudaEvent extends CudaResource {
  private final MemorySegment handle;
  private final boolean timing;

  CudaEvent(CudaContext context, long handle, boolean timing) {
    super(context, true);
    this.handle = MemorySegment.ofAddress(handle);
    this.timing = timing;
  }

  /** Returns the {@code CUevent}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /** Records the event after the work now queued on a stream, which must be in the same context. */
  public void record(CudaStream stream) {
    stream.requireContext(context, "event");
    context.run("cuEventRecord", () -> cuda_h.cuEventRecord(handle(), stream.handle()));
  }

  /** Tells, without waiting, whether the GPU has reached the event. */
  public boolean query() {
    return context.isReady("cuEventQuery", () -> cuda_h.cuEventQuery(handle()));
  }

  /** Waits until the GPU has reached the event. */
  public void synchronize() {
    context.runBlocking("cuEventSynchronize", () -> cuda_h.cuEventSynchronize(handle()));
  }

  /**
   * Returns the GPU time from {@code start} to this event, after waiting for both. Both must be
   * timing events that have been recorded.
   */
  public Duration elapsedSince(CudaEvent start) {
    if (!timing || !start.timing) {
      throw new IllegalArgumentException(
          "An event keeps no time. Make both with createTimingEvent.");
    }
    if (!start.query() || !query()) {
      start.synchronize();
      synchronize();
    }
    boolean v2 = Cuda.DRIVER.has("cuEventElapsedTime_v2");
    ToIntFunction<MemorySegment> elapsed =
        v2
            ? out -> cuda_h.cuEventElapsedTime_v2(out, start.handle(), handle())
            : out -> cuda_h.cuEventElapsedTime(out, start.handle(), handle());
    int bits = context.fetchInt(v2 ? "cuEventElapsedTime_v2" : "cuEventElapsedTime", elapsed);
    float milliseconds = Float.intBitsToFloat(bits);
    return Duration.ofNanos(Math.round(milliseconds * 1e6));
  }

  @Override
  protected void release() {
    context.run("cuEventDestroy_v2", () -> cuda_h.cuEventDestroy_v2(handle));
  }
}
