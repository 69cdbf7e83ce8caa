package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Text;
import java.io.Serializable;
import java.util.List;

/**
 * Where a command's ranks run, and how their bytes move.
 *
 * @param processes how many processes hold the ranks: one, or one for each
 * @param gpuNames one for each GPU that has a rank, and none on the CPU
 * @param notices what the user should know about a second-best choice
 */
public record Deployment(
    int ranks, int processes, Transport transport, List<String> gpuNames, List<String> notices)
    implements Serializable {
  public enum Transport {
    NONE,
    THREADS,
    NCCL,
    MPI
  }

  public boolean isCuda() {
    return !gpuNames.isEmpty();
  }

  public Json addTo(Json report) {
    return report
        .with("device", isCuda() ? "cuda" : "cpu")
        .with("gpuNames", gpuNames)
        .with("ranks", ranks)
        .with("processes", processes)
        .with("transport", Text.name(transport));
  }

  /** Returns the devices and the transport in words, such as {@code 2 GPUs (NAME), over NCCL}. */
  public String describe() {
    String names = String.join(", ", gpuNames.stream().distinct().toList());
    return (isCuda() ? "%s (%s)".formatted(Text.count(gpuNames.size(), "GPU"), names) : "the CPU")
        + (processes == 1 ? "" : ", in " + processes + " processes")
        + switch (transport) {
          case NONE -> "";
          case THREADS -> isCuda() ? ", with copies between threads" : "";
          case NCCL -> ", over NCCL";
          case MPI -> ", over MPI";
        };
  }
}
