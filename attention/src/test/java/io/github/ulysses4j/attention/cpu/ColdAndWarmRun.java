package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;

/** The program that {@link FreshJvmTest} forks. It runs one input before and after a warm-up. */
final class ColdAndWarmRun {
  private ColdAndWarmRun() {}

  public static void main(String[] arguments) {
    var masks = new CaseMasks().mask(DType.BOOL, "qk").trainableBias(DType.F32, "hqk");
    var inputs = new CaseInputs(AttentionCase.withEveryOption(150).with(masks));
    var attention = LocalAttention.on(Device.cpu());
    try (var arena = TensorArena.on(Device.cpu())) {
      var runs = new LocalAttentionRunner(attention, arena);
      CaseResults cold = runs.whole(inputs);
      System.out.println("cold on vectors: " + WarmKernels.inUse());
      WarmKernels.prepare(4096); // long enough for the vector kernels, too short for PassWarmup
      System.out.println("warm on vectors: " + WarmKernels.inUse());
      runs.whole(inputs).assertSameBitsAs(cold, "warm against cold, seed " + TestSettings.SEED);
      new ExpectedResults(inputs).check(cold, attention.name());
      System.out.println("right on " + attention.name());
    }
  }
}
