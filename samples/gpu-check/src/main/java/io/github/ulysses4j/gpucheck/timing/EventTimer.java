package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.bindings.cuda.CudaEvent;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.List;
import java.util.stream.Stream;

/** Times calls between two CUDA events. gpu_peer.py times the peers by the same rules. */
final class EventTimer implements AutoCloseable {
  /** A call that takes this long needs no warm-up, and one sample of it is enough. */
  private static final double LONG_SECONDS = 0.02;

  private static final double BATCH_SECONDS = 0.008;
  private static final int BATCHES = 3;

  private final CudaDevice gpu;
  private final CudaEvent start;
  private final CudaEvent end;

  /** The mean time of a call in one batch: on the GPU's clock, and for the host to queue it. */
  record Sample(double seconds, double hostSeconds) {}

  EventTimer(CudaDevice gpu) {
    this.gpu = gpu;
    start = gpu.context().createTimingEvent();
    end = gpu.context().createTimingEvent();
  }

  /** Times a call that has run before. Short ones are queued back to back, as in a model. */
  List<Sample> measure(Runnable call, double warmSeconds) {
    Sample sample = batch(call, 1);
    if (sample.seconds() >= LONG_SECONDS) {
      return List.of(sample);
    }
    long warmUntil = System.nanoTime() + (long) (warmSeconds * 1e9);
    while (System.nanoTime() < warmUntil) {
      sample = batch(call, callsInABatch(sample));
    }
    int calls = callsInABatch(sample);
    return Stream.generate(() -> batch(call, calls)).limit(BATCHES).toList();
  }

  /** At least 2, so that the host's work on one call overlaps the GPU's work on another. */
  private static int callsInABatch(Sample sample) {
    return (int) Math.clamp(BATCH_SECONDS / sample.seconds(), 2, 500);
  }

  private Sample batch(Runnable call, int calls) {
    gpu.synchronize();
    start.record(gpu.stream());
    start.synchronize();
    long began = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      call.run();
    }
    long queued = System.nanoTime();
    end.record(gpu.stream());
    end.synchronize();
    double seconds = (double) end.elapsedSince(start).toNanos() / 1e9;
    return new Sample(seconds / calls, (double) (queued - began) / 1e9 / calls);
  }

  @Override
  public void close() {
    start.close();
    end.close();
  }
}
