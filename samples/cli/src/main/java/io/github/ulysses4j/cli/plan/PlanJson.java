package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.attention.PassCost;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.plan.Planner;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.plan.TrainingMemory;
import java.util.Map;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;

/** A {@link PlanPrediction} as JSON. */
final class PlanJson {
  private PlanJson() {}

  static Map<String, @Nullable Object> of(PlanPrediction plan) {
    TrainingJob job = plan.job();
    Planner planner = plan.planner();
    var json = JsonOutput.object();
    json.put("prediction", true);
    json.put("model", plan.model());
    json.put("parameters", ParameterGroup.parameterCount(job.config()));
    json.put("seq", job.seq());
    json.put("batch", job.mesh().rows());
    json.put("gpus", job.mesh().ranks());
    json.put("hardware", planner.hardware().name());
    json.put("memoryBytes", whole(planner.memoryBytes()));
    json.put("best", candidate(planner, plan.best()));
    json.put("candidates", plan.candidates().stream().map(c -> candidate(planner, c)).toList());
    json.put("remedy", plan.remedy().map(c -> candidate(planner, c)).orElse(null));
    json.put("longestSeq", plan.longest().map(c -> c.job().seq()).orElse(0L));
    json.put("kvCacheBytes", whole(plan.cacheBytes()));
    json.put("kvCacheBytesPerGpu", whole(plan.cacheBytes() / job.mesh().ranks()));
    json.put("crossoverGpus", orNull(plan.crossover()));
    json.put("exchangeCrossoverGpus", orNull(plan.exchangeCrossover()));
    return json;
  }

  private static Map<String, @Nullable Object> candidate(Planner planner, StepCost cost) {
    TrainingJob job = cost.job();
    var json = JsonOutput.object();
    json.put("strategy", cost.scheme().strategy());
    json.put("ringSize", cost.ringSize());
    json.put("headGroups", cost.scheme().headGroups(job.attentionShape(), job.mesh().group()));
    json.put("dataParallel", job.mesh().dataParallel());
    json.put("stepSeconds", cost.seconds());
    json.put("communicationShare", cost.communicationShare());
    json.put("peakBytes", whole(cost.peakBytes()));
    json.put("fits", cost.fits());
    json.put("runs", planner.runs(cost));
    json.put("stack", Text.name(planner.stackOf(cost.scheme().strategy())));
    json.put("options", PlanPrediction.options(cost));
    json.put("tokensPerSecond", cost.tokensPerSecond());
    json.put("attentionSeconds", cost.attentionSeconds());
    json.put("denseSeconds", cost.denseSeconds());
    json.put("attentionExchangeSeconds", cost.exchangeSeconds());
    json.put("zeroSeconds", cost.zeroSeconds());
    json.put("offloadSeconds", cost.offloadSeconds());
    json.put("imbalance", cost.layer().imbalance());
    json.put("memory", memory(cost.memory()));
    json.put("layerForward", pass(cost.layer().forward()));
    json.put("layerBackward", pass(cost.layer().backward()));
    return json;
  }

  private static Map<String, @Nullable Object> memory(TrainingMemory memory) {
    var json = JsonOutput.object();
    json.put("weights", whole(memory.weights()));
    json.put("gradients", whole(memory.gradients()));
    json.put("optimizer", whole(memory.optimizer()));
    json.put("activations", whole(memory.activations()));
    json.put("gathered", whole(memory.gathered()));
    json.put("working", whole(memory.working()));
    json.put("offloaded", whole(memory.offloaded()));
    return json;
  }

  private static Map<String, @Nullable Object> pass(PassCost pass) {
    var json = JsonOutput.object();
    json.put("seconds", pass.seconds());
    json.put("communicationSeconds", pass.communicationSeconds());
    json.put("flops", pass.flops());
    json.put("nodeBytes", whole(pass.nodeBytes()));
    json.put("networkBytes", whole(pass.networkBytes()));
    json.put("nodeMessages", whole(pass.nodeMessages()));
    json.put("networkMessages", whole(pass.networkMessages()));
    return json;
  }

  /** Rounds a count to a long, or keeps it as a double if it is too large for one. */
  private static Number whole(double count) {
    return count < 0x1p63 ? (Number) Math.round(count) : (Number) count;
  }

  private static @Nullable Integer orNull(OptionalInt value) {
    return value.isPresent() ? value.getAsInt() : null;
  }
}
