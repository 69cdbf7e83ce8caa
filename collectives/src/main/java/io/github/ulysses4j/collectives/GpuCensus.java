package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * What the ranks of a job have, so that all choose the same transport.
 *
 * @param fitsNccl whether each has NCCL, and a GPU that no other has
 */
record GpuCensus(boolean allHaveGpus, boolean fitsNccl) {
  private static final int FIELDS = 4;

  /** Every rank calls this, with the GPU that it would use. */
  static GpuCensus take(Communicator ranks, @Nullable Gpu gpu) {
    long[] all = new long[ranks.size() * FIELDS];
    Tensor table = Tensor.wrap(MemorySegment.ofArray(all), DType.I64, ranks.size(), FIELDS);
    if (gpu != null) {
      UUID id = gpu.uuid();
      long[] own = {
        1, Nccl.isAvailable() ? 1 : 0, id.getMostSignificantBits(), id.getLeastSignificantBits()
      };
      System.arraycopy(own, 0, all, ranks.rank() * FIELDS, FIELDS);
    }
    List<Tensor> rows = IntStream.range(0, ranks.size()).mapToObj(r -> table.select(0, r)).toList();
    ranks.allGather(rows.get(ranks.rank()), rows).await();
    long fit =
        IntStream.range(0, ranks.size())
            .filter(r -> all[r * FIELDS + 1] == 1)
            .mapToObj(r -> new UUID(all[r * FIELDS + 2], all[r * FIELDS + 3]))
            .distinct()
            .count();
    return new GpuCensus(
        IntStream.range(0, ranks.size()).allMatch(r -> all[r * FIELDS] == 1), fit == ranks.size());
  }
}
