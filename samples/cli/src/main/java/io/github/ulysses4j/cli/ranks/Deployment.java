package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.DType;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Where a command's ranks run, and which transport connects them.
 *
 * @param processes 1 if the ranks are threads, and otherwise the number of ranks
 * @param gpuNames one for each GPU that has a rank, and none on the CPU
 * @param notices warnings for the user, such as a fallback to the CPU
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

  /** Returns bf16 on GPUs, where f32 is much slower, and f32 on the CPU. */
  public DType defaultDType() {
    return isCuda() ? DType.BF16 : DType.F32;
  }

  /** Returns a new JSON object with the fields that say where a command ran. */
  public Map<String, @Nullable Object> json() {
    var json = JsonOutput.object();
    json.put("device", isCuda() ? "cuda" : "cpu");
    json.put("gpuNames", gpuNames);
    json.put("ranks", ranks);
    json.put("processes", processes);
    json.put("transport", Text.name(transport));
    return json;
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
