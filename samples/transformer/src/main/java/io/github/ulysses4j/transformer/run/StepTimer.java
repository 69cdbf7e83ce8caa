package io.github.ulysses4j.transformer.run;

import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.transformer.train.RankValues;
import io.github.ulysses4j.transformer.train.StepReport;
import io.github.ulysses4j.transformer.train.Trainer;
import io.github.ulysses4j.transformer.train.TrainingMesh;
import java.util.function.Supplier;

/** Adds up what the parts of one step cost a rank. */
final class StepTimer {
  private final TrainingMesh groups;
  private long nanos;
  private long attentionNanos;
  private long zeroNanos;
  private long idleNanos;

  StepTimer(TrainingMesh groups) {
    this.groups = groups;
  }

  /** Runs a part, to its end on the device too. */
  <T> T time(Supplier<T> part) {
    Meter world = groups.world().meter();
    Meter attention = groups.sequence().meter();
    Meter zero = groups.replicas().meter();
    long start = System.nanoTime();
    T result = part.get();
    groups.world().device().synchronize();
    nanos += System.nanoTime() - start;
    attentionNanos += groups.sequence().meter().since(attention).communicationNanos();
    zeroNanos += groups.replicas().meter().since(zero).communicationNanos();
    idleNanos += groups.world().meter().since(world).idleNanos();
    return result;
  }

  /** Every rank calls it. */
  StepReport report(long step, Trainer.Outcome outcome, double rate, long tokens) {
    RankValues all =
        RankValues.gather(
            groups.world(),
            nanos / 1e9,
            (double) groups.world().device().memory().peakBytes(),
            attentionNanos / 1e9,
            zeroNanos / 1e9,
            idleNanos / 1e9);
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
