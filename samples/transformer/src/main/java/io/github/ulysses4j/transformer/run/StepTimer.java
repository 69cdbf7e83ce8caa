package io.github.ulysses4j.transformer.run;

import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.transformer.train.RankValues;
import io.github.ulysses4j.transformer.train.Trainer;
import io.github.ulysses4j.transformer.train.TrainingMesh;
import java.util.function.Supplier;

/** Measures one step on a rank: its total time, and its waits for other ranks. */
final class StepTimer {
  private final TrainingMesh mesh;
  private long nanos;
  private long attentionNanos;
  private long zeroNanos;
  private long idleNanos;

  StepTimer(TrainingMesh mesh) {
    this.mesh = mesh;
  }

  /** Times a part of the step, including the device work that it queued. */
  <T> T timeAndGet(Supplier<T> part) {
    Meter world = mesh.world().meter();
    Meter attention = mesh.sequenceGroup().meter();
    Meter zero = mesh.zeroGroup().meter();
    long start = System.nanoTime();
    T result = part.get();
    mesh.world().device().synchronize();
    nanos += System.nanoTime() - start;
    attentionNanos += mesh.sequenceGroup().meter().since(attention).communicationNanos();
    zeroNanos += mesh.zeroGroup().meter().since(zero).communicationNanos();
    idleNanos += mesh.world().meter().since(world).idleNanos();
    return result;
  }

  void time(Runnable part) {
    var _ =
        timeAndGet(
            () -> {
              part.run();
              return true;
            });
  }

  /** Combines the times of all ranks. Every rank calls it. */
  StepReport report(long step, Trainer.Outcome outcome, double rate, long tokens) {
    double peakBytes = (double) mesh.world().device().memory().peakBytes();
    double[] mine = {
      nanos / 1e9, peakBytes, attentionNanos / 1e9, zeroNanos / 1e9, idleNanos / 1e9
    };
    var all = new RankValues(mesh.world().allGatherDoubles(mine));
    return new StepReport(
        step,
        outcome.loss(),
        outcome.norm(),
        rate,
        tokens,
        outcome.labels(),
        all.max(0),
        (long) all.max(1),
        all.mean(2),
        all.mean(3),
        all.mean(4));
  }
}
