package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** An all-to-all over NCCL, with a thread for each GPU of the machine. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuNcclBenchmark extends GpuBenchmark {
  /** The bytes that a rank sends to each peer. */
  @Param({"4K", "32M"})
  public String bytes;

  private final List<List<Tensor>> sends = new ArrayList<>();
  private final List<List<Tensor>> receives = new ArrayList<>();
  private BenchmarkRanks world;

  @Override
  void prepare() {
    int ranks = CudaDevice.count();
    long n = SizeParam.parse(bytes) / Float.BYTES;
    world = new BenchmarkRanks(Ranks.of(ranks).withNccl().connect());
    for (Communicator rank : world.ranks()) {
      sends.add(new ArrayList<>());
      receives.add(new ArrayList<>());
      for (int peer = 0; peer < ranks; peer++) {
        sends
            .getLast()
            .add(world.arenaOf(rank).allocate(DType.F32, n).fill(label(rank.rank(), peer)));
        receives.getLast().add(world.arenaOf(rank).allocate(DType.F32, n).fill(Double.NaN));
      }
    }
  }

  @Benchmark
  public void allToAll() {
    world.run(
        rank -> {
          rank.allToAll(sends.get(rank.rank()), receives.get(rank.rank())).await();
          rank.device().synchronize();
        });
  }

  @Override
  void check() {
    for (int rank = 0; rank < receives.size(); rank++) {
      for (int peer = 0; peer < receives.size(); peer++) {
        Tensor received = receives.get(rank).get(peer);
        float[] expected = new float[(int) received.elementCount()];
        Arrays.fill(expected, label(peer, rank));
        expect("what rank " + rank + " got from rank " + peer, received, expected);
      }
    }
  }

  @Override
  void release() {
    world.close();
  }

  private static int label(int from, int to) {
    return 100 * from + to;
  }
}
