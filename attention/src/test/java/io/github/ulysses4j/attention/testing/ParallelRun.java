package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Runs a whole case across ranks, into tensors that start as NaN, and gathers the results. */
public record ParallelRun(Scheme scheme, int ranks, boolean zigzag, StridePattern strides) {
  public ParallelRun(Strategy strategy, int ranks, boolean zigzag, StridePattern strides) {
    this(Scheme.of(strategy), ranks, zigzag, strides);
  }

  /** Draws the ranks, the strategy's settings, the layout and the strides. */
  public static ParallelRun random(Strategy strategy, Random random, int mostRanks) {
    int ranks = random.nextInt(1, mostRanks + 1);
    if (strategy == Strategy.USP && random.nextBoolean()) {
      ranks = Math.min(mostRanks / 2, random.nextInt(2, 5)) * 2; // even, for Ulysses and a ring
    }
    List<StridePattern> patterns = List.of(StridePattern.values());
    return new ParallelRun(
        TestSchemes.random(strategy, random, ranks),
        ranks,
        random.nextBoolean(),
        patterns.get(random.nextInt(patterns.size())));
  }

  /**
   * Returns a run of each scheme that accepts the case, on the scheme's preferred layout. Ulysses
   * and the ring also run on the other layout.
   */
  private static List<ParallelRun> ofEveryScheme(int ranks, AttentionCase spec) {
    return TestSchemes.all(ranks).stream()
        .filter(scheme -> spec.isPlain() || scheme.strategy() != Strategy.COLAI)
        .flatMap(
            scheme ->
                Stream.of(false, true)
                    .map(
                        zigzag -> new ParallelRun(scheme, ranks, zigzag, StridePattern.CONTIGUOUS)))
        .filter(
            parallel ->
                parallel.isOnPreferredLayout()
                    || TestSchemes.all(ranks).indexOf(parallel.scheme) < 2)
        .toList();
  }

  private boolean isOnPreferredLayout() {
    return zigzag == (scheme.layout(0, 2).chunks(0).size() == 2);
  }

  public static void checkEveryScheme(int ranks, CaseInputs inputs) {
    var expected = new ExpectedResults(inputs);
    runEveryScheme(ranks, inputs).forEach((parallel, results) -> expected.check(results, parallel));
  }

  /** Runs the schemes in turn on one set of ranks, since starting ranks costs more than a run. */
  public static Map<ParallelRun, CaseResults> runEveryScheme(int ranks, CaseInputs inputs) {
    return runInTurn(
        ofEveryScheme(ranks, inputs.spec), inputs, LocalAttention::on, Ranks.of(ranks));
  }

  public CaseResults run(CaseInputs inputs) {
    return run(inputs, LocalAttention::on);
  }

  public CaseResults run(CaseInputs inputs, Function<Device, LocalAttention> local) {
    return run(inputs, local, Ranks.of(ranks));
  }

  public CaseResults run(CaseInputs inputs, Function<Device, LocalAttention> local, Ranks worlds) {
    return runInTurn(List.of(this), inputs, local, worlds).get(this);
  }

  /** Runs the ranks as threads that alternate between the first two GPUs, so some share a GPU. */
  public CaseResults runOnGpus(CaseInputs inputs, Function<Device, LocalAttention> local) {
    List<CudaDevice> devices =
        IntStream.range(0, ranks)
            .mapToObj(rank -> CudaDevice.open(rank % Math.min(2, CudaDevice.count())))
            .toList();
    try {
      return run(inputs, local, Ranks.of(ranks).withDevices(devices::get));
    } finally {
      devices.forEach(CudaDevice::close);
    }
  }

  private static Map<ParallelRun, CaseResults> runInTurn(
      List<ParallelRun> runs,
      CaseInputs inputs,
      Function<Device, LocalAttention> local,
      Ranks worlds) {
    List<List<CaseResults>> byRank =
        worlds
            .withTimeout(Duration.ofMinutes(1))
            .call(world -> runs.stream().map(run -> run.runRank(world, inputs, local)).toList());
    var results = new LinkedHashMap<ParallelRun, CaseResults>();
    for (ParallelRun run : runs) {
      int index = runs.indexOf(run);
      List<CaseResults> shards = byRank.stream().map(ofRank -> ofRank.get(index)).toList();
      results.put(run, CaseResults.unshard(inputs.spec, run.layout(inputs.spec), shards));
    }
    return results;
  }

  private TokenLayout layout(AttentionCase spec) {
    TokenLayout queries =
        zigzag
            ? TokenLayout.zigzag(spec.queries, ranks)
            : TokenLayout.contiguous(spec.queries, ranks);
    return queries.withKeyLength(spec.keys);
  }

  /** Returns the results of one rank's tokens. */
  private CaseResults runRank(
      Communicator world, CaseInputs inputs, Function<Device, LocalAttention> local) {
    var attention =
        SequenceParallelAttention.of(scheme, world).withLocalAttention(local.apply(world.device()));
    try (var setup = RankSetup.of(world, attention, layout(inputs.spec), inputs, strides)) {
      CaseTensors mine = setup.mine();
      AttentionOutput output = mine.newOutput(mine.q().dtype(), strides, setup.arena());
      Gradients gradients = mine.newGradients(mine.q().dtype(), strides, setup.arena());
      try (var pass =
          attention.forward(mine.q(), mine.k(), mine.v(), setup.layout(), mine.options(), output)) {
        if (mine.dlse() == null) {
          pass.backward(mine.dout(), gradients);
        } else {
          pass.backward(mine.dout(), mine.dlse(), gradients);
        }
      }
      return new CaseResults(output, gradients);
    }
  }
}
