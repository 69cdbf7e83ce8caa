package io.github.ulysses4j.collectives.launch;

import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.collectives.Communicator;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Which GPUs the ranks of a job have. All ranks get the same census, and so choose the same
 * transport.
 *
 * @param fitsNccl whether every rank can load NCCL, and has a GPU that no other rank uses
 */
public record GpuCensus(boolean allHaveGpus, boolean fitsNccl) {

  /** Every rank calls this, with the GPU that it would use. */
  public static GpuCensus take(Communicator ranks, @Nullable Gpu gpu) {
    long[] mine = {}; // no GPU
    if (gpu != null) {
      UUID id = gpu.uuid();
      long hasNccl = Nccl.isAvailable() ? 1 : 0;
      mine = new long[] {hasNccl, id.getMostSignificantBits(), id.getLeastSignificantBits()};
    }
    List<long[]> gpus = Stream.of(ranks.allGatherLongs(mine)).filter(it -> it.length > 0).toList();
    long distinctWithNccl =
        gpus.stream().filter(it -> it[0] == 1).map(it -> new UUID(it[1], it[2])).distinct().count();
    return new GpuCensus(gpus.size() == ranks.size(), distinctWithNccl == ranks.size());
  }
}
