package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.Decoder;
import io.github.ulysses4j.transformer.model.LayerCaches;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ResidentWeights;
import java.nio.file.Path;

/** Refuses a sequence that cannot fit, before the weights are read. */
record InferenceMemory(
    InferenceOptions options,
    Deployment deployment,
    ModelConfig config,
    LayerCaches caches,
    int length,
    int chunk) {
  /** Spilled pages are allocated in batches, which the pool rounds up by at most this factor. */
  private static final double SPILL_SLACK = 1.25;

  /** Every rank calls it. {@code loads} says whether this rank holds a copy of the weights. */
  void check(RankContext context, boolean loads, boolean scores, long limit) {
    double cache = caches.bytesFor(length, chunk);
    double resident =
        options.spill == null
            ? cache
            : cache
                - caches.spilledBytesFor(length, chunk, options.residentOfLayer(config.layers()));
    double weights = ResidentWeights.bytes(config, options.dtype(deployment));
    boolean packs =
        deployment.processes() > 1 || deployment.transport() == Deployment.Transport.NCCL;
    double working =
        (packs ? 2 : 1) * caches.scratchBytes(length, chunk)
            + Decoder.activationBytes(
                config,
                options.passOptions(deployment),
                Math.ceilDiv(chunk, deployment.ranks()),
                scores);
    String memoryAdvice =
        "For %s, a rank's KV cache takes %s, the weights %s and a chunk's work %s. %s"
            .formatted(
                Text.count(length, "token"),
                Text.bytes(cache),
                Text.bytes(weights),
                Text.bytes(working),
                options.memoryAdvice(deployment));
    MemoryCheck.check(
        context, (long) (resident + working + (loads ? weights : 0)), limit, memoryAdvice);

    Path spillFolder = options.spill;
    if (spillFolder != null) {
      int ranksOnHost =
          deployment.processes() > 1 ? context.env().localProcesses() : deployment.ranks();
      double spilled = SPILL_SLACK * ranksOnHost * (cache - resident);
      double otherHostBytes =
          deployment.isCuda() ? 0 : ranksOnHost * (resident + working) + weights;
      var _ =
          context.failTogether(
              () -> {
                double free =
                    options.spillsToHost()
                        ? Math.max(
                            0, (double) context.env().system().availableBytes() - otherHostBytes)
                        : (double) spillFolder.toFile().getUsableSpace();
                Refusal.require(
                    spilled <= free,
                    "For %s, the KV cache needs %s in %s, but %s is free there. %s",
                    Text.count(length, "token"),
                    Text.bytes(spilled),
                    options.spillsToHost() ? "host memory" : spillFolder,
                    Text.bytes(free),
                    options.memoryAdvice(deployment));
                return true;
              });
    }
  }
}
