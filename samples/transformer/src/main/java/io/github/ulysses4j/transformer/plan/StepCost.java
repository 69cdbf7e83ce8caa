package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SchemeCost;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.transformer.model.ModelConfig;
import java.util.Collections;
import java.util.Objects;
import java.util.TreeSet;

/**
 * The predicted cost of one training step.
 *
 * @param attentionSeconds attention's compute on the slowest rank
 * @param denseSeconds all other compute
 * @param exchangeSeconds how long compute waits for attention's transfers
 * @param zeroSeconds how long compute waits for ZeRO's weights and gradients
 * @param offloadSeconds how long compute waits for copies to and from the host
 * @param fits whether the device has room, and the host for what is offloaded
 * @param layer the cost of one layer's attention; the slowest, if layers have different windows
 */
public record StepCost(
    TrainingJob job,
    double attentionSeconds,
    double denseSeconds,
    double exchangeSeconds,
    double zeroSeconds,
    double offloadSeconds,
    TrainingMemory memory,
    boolean fits,
    LayerCost layer)
    implements SchemeCost {

  /** Prices what {@code ulysses train} does. */
  public static StepCost of(Hardware hardware, TrainingJob job, Scheme scheme) {
    return of(hardware, job, scheme, PricedStack.OURS);
  }

  /** Prices a step. {@code colai} ignores windows, since it computes every score anyway. */
  public static StepCost of(Hardware hardware, TrainingJob job, Scheme scheme, PricedStack stack) {
    ModelConfig config = job.config();
    CostModel ours = CostModel.of(hardware, job.mesh().ranks());
    boolean recomputes = job.passOptions().recompute();
    boolean repeatsAttention =
        recomputes && stack != PricedStack.OURS && scheme.strategy() != Strategy.DISTFLASH;
    CostModel model = stack == PricedStack.OURS ? ours : ours.asPublished();
    CostModel ofAttention = recomputes && !repeatsAttention ? model.withSavedTensors() : model;
    long tokens = job.tokens(scheme);
    var rates = new DenseRates(hardware, job.mesh().ranks());
    var dense = new DenseWork(rates, config, job.passOptions(), tokens);
    boolean publishedZero = stack == PricedStack.PUBLISHED;
    var zero = new ZeroWork(publishedZero ? model : ours, rates, job, publishedZero);
    double denseForward = dense.projection() + dense.mlp();
    double beforeBackward = dense.mlpBackward() + (repeatsAttention ? dense.restOfLayer() : 0);
    double denseBackward = beforeBackward + dense.projectionBackward();

    double attention = 0;
    double exchange = 0;
    double waits = zero.embeddingAndHeadWait();
    double scratch = 0;
    LayerCost slowest = null;
    for (int window : new TreeSet<>(config.windows())) {
      AttentionOptions options = job.options(scheme.strategy() == Strategy.COLAI ? 0 : window);
      LayerCost layer =
          ofAttention.layer(
              scheme, job.attentionShape(), scheme.layout(job.seq(), job.mesh().group()), options);
      int layers = Collections.frequency(config.windows(), window);
      double forward = layer.forward().seconds();
      double backward = layer.backward().seconds() + (repeatsAttention ? forward : 0);
      double waited =
          layer.communicationSeconds()
              + (repeatsAttention ? layer.forward().communicationSeconds() : 0);
      attention += layers * (forward + backward - waited);
      exchange += layers * waited;
      waits +=
          layers
              * (zero.layerWait(false, dense.projection(), denseForward + forward)
                  + zero.layerWait(true, beforeBackward, denseBackward + backward));
      scratch =
          Math.max(scratch, layer.backward().scratchBytes() + (recomputes ? layer.keptBytes() : 0));
      slowest = slowest == null || layer.seconds() > slowest.seconds() ? layer : slowest;
    }

    LayerCost layer = Objects.requireNonNull(slowest);
    double gradients = (double) tokens * config.qkvWidth() * job.passOptions().dtype().byteSize();
    TrainingMemory memory =
        TrainingMemory.of(job, hardware.isGpu(), tokens, layer.keptBytes(), gradients + scratch);
    int passes = job.mesh().accumulate();
    double offloaded =
        passes * config.layers() * TrainingMemory.savedActivations(job, tokens)
            + zero.updated() * TrainingMemory.optimizerBytes(job.passOptions());
    return new StepCost(
        job,
        passes * attention,
        passes * (config.layers() * (denseForward + denseBackward) + dense.embeddingAndHead())
            + zero.compute(),
        passes * exchange,
        passes * waits + zero.stepWait(),
        job.offload() ? rates.hostCopySeconds(2 * offloaded) : 0,
        memory,
        memory.total() <= ours.memoryBytes() && memory.offloaded() <= rates.hostBytes(),
        layer);
  }

  @Override
  public Scheme scheme() {
    return layer.scheme();
  }

  /** Returns the size of the scheme's ring. */
  public int ringSize() {
    return scheme().ringSize(job.attentionShape(), job.mesh().group());
  }

  @Override
  public double seconds() {
    return computeSeconds() + communicationSeconds() + offloadSeconds;
  }

  public double computeSeconds() {
    return attentionSeconds + denseSeconds;
  }

  /** Returns how long compute waits for transfers between ranks. */
  @Override
  public double communicationSeconds() {
    return exchangeSeconds + zeroSeconds;
  }

  /** Returns {@link #communicationSeconds} as a fraction of the step's time. */
  public double communicationShare() {
    return communicationSeconds() / seconds();
  }

  /** Returns the throughput of all ranks together. */
  public double tokensPerSecond() {
    return (double) job.mesh().rows() * (double) job.seq() / seconds();
  }

  /** Returns the worst rank's peak use of its pool. */
  @Override
  public double peakBytes() {
    return memory.total();
  }
}
