package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionCase;
import io.github.ulysses4j.attention.Expected;
import io.github.ulysses4j.attention.Inputs;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.LocalRuns;
import io.github.ulysses4j.attention.Results;
import io.github.ulysses4j.attention.TestSettings;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;

/** What {@link FreshJvmTest} forks: one input with every option, cold and then warm. */
final class FreshJvm {
  private FreshJvm() {}

  public static void main(String[] arguments) {
    var inputs = new Inputs(AttentionCase.withEveryOption(150));
    var attention = LocalAttention.on(Device.cpu());
    try (var arena = TensorArena.on(Device.cpu())) {
      var runs = new LocalRuns(attention, arena);
      Results cold = runs.whole(inputs);
      System.out.println("cold on vectors: " + WarmKernels.inUse());
      WarmKernels.prepare();
      System.out.println("warm on vectors: " + WarmKernels.inUse());
      runs.whole(inputs).assertSameBitsAs(cold, "warm against cold, seed " + TestSettings.SEED);
      new Expected(inputs).check(cold, attention.name());
      System.out.println("right on " + attention.name());
    }
  }
}
