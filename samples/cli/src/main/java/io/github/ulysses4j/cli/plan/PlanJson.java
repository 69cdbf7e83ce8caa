package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.PassCost;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.Planner;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.plan.TrainingMemory;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** A {@link PlanPrediction} for programs. */
final class PlanJson {
  private PlanJson() {}

  static Json of(PlanPrediction plan) {
    TrainingJob job = plan.job();
    Planner planner = plan.planner();
    return new Json()
        .with("prediction", true)
        .with("model", plan.model())
        .with("parameters", ParameterGroup.parameterCount(job.config()))
        .with("seq", job.seq())
        .with("batch", job.mesh().rows())
        .with("gpus", job.mesh().ranks())
        .with("hardware", planner.hardware().name())
        .with("memoryBytes", whole(planner.memoryBytes()))
        .with("best", candidate(planner, plan.best()))
        .with("candidates", plan.candidates().stream().map(c -> candidate(planner, c)).toList())
        .with("remedy", plan.remedy().map(c -> candidate(planner, c)).orElse(null))
        .with("longestSeq", plan.longest().map(c -> c.job().seq()).orElse(0L))
        .with("kvCacheBytes", whole(plan.cacheBytes()))
        .with("kvCacheBytesPerGpu", whole(plan.cacheBytes() / job.mesh().ranks()))
        .with("crossoverGpus", orNull(plan.crossover()))
        .with("exchangeCrossoverGpus", orNull(plan.exchangeCrossover()));
  }

  private static Json candidate(Planner planner, StepCost cost) {
    TrainingJob job = cost.job();
    return new Json()
        .with("strategy", cost.scheme().strategy())
        .with("ringSize", cost.ringSize())
        .with("headGroups", cost.scheme().headGroups(job.attentionShape(), job.mesh().group()))
        .with("dataParallel", job.mesh().dataParallel())
        .with("stepSeconds", cost.seconds())
        .with("communicationShare", cost.communicationShare())
        .with("peakBytes", whole(cost.peakBytes()))
        .with("fits", cost.fits())
        .with("runs", planner.runs(cost))
        .with("stack", Text.name(planner.stackOf(cost.scheme().strategy())))
        .with("options", PlanPrediction.options(cost))
        .with("tokensPerSecond", cost.tokensPerSecond())
        .with("attentionSeconds", cost.attentionSeconds())
        .with("denseSeconds", cost.denseSeconds())
        .with("attentionExchangeSeconds", cost.exchangeSeconds())
        .with("zeroSeconds", cost.zeroSeconds())
        .with("offloadSeconds", cost.offloadSeconds())
        .with("imbalance", cost.layer().imbalance())
        .with("memory", memory(cost.memory()))
        .with("layerForward", pass(cost.layer().forward()))
        .with("layerBackward", pass(cost.layer().backward()));
  }

  private static Json memory(TrainingMemory memory) {
    return new Json()
        .with("weights", whole(memory.weights()))
        .with("gradients", whole(memory.gradients()))
        .with("optimizer", whole(memory.optimizer()))
        .with("activations", whole(memory.activations()))
        .with("gathered", whole(memory.gathered()))
        .with("working", whole(memory.working()))
        .with("offloaded", whole(memory.offloaded()));
  }

  private static Json pass(PassCost pass) {
    return new Json()
        .with("seconds", pass.seconds())
        .with("communicationSeconds", pass.communicationSeconds())
        .with("flops", pass.flops())
        .with("nodeBytes", whole(pass.nodeBytes()))
        .with("networkBytes", whole(pass.networkBytes()))
        .with("nodeMessages", whole(pass.nodeMessages()))
        .with("networkMessages", whole(pass.networkMessages()));
  }

  /** A count too large for a long stays a double. */
  private static Number whole(double count) {
    return count < 0x1p63 ? (Number) Math.round(count) : (Number) count;
  }

  private static @Nullable Integer orNull(OptionalInt value) {
    return value.isPresent() ? value.getAsInt() : null;
  }
}
