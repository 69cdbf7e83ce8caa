package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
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
  public static List<ParallelRun> ofEveryScheme(int ranks, AttentionCase spec) {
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

  public boolean isOnPreferredLayout() {
    return zigzag == (scheme.layout(0, 2).chunks(0).size() == 2);
  }

  public static void checkEveryScheme(int ranks, CaseInputs inputs) {
    var expected = new ExpectedResults(inputs);
    ofEveryScheme(ranks, inputs.spec)
        .forEach(parallel -> expected.check(parallel.run(inputs), parallel));
  }

  public CaseResults run(CaseInputs inputs) {
    return run(inputs, LocalAttention::on);
  }

  public CaseResults run(CaseInputs inputs, Function<Device, LocalAttention> local) {
    return run(inputs, local, Ranks.of(ranks));
  }

  public CaseResults run(CaseInputs inputs, Function<Device, LocalAttention> local, Ranks worlds) {
    int length = inputs.spec.queries;
    var layout = zigzag ? TokenLayout.zigzag(length, ranks) : TokenLayout.contiguous(length, ranks);
    try (var arena = TensorArena.on(Device.cpu())) {
      var whole = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
      AttentionOutput output = whole.newOutput(F32, StridePattern.CONTIGUOUS, arena);
      Gradients gradients = whole.newGradients(F32, StridePattern.CONTIGUOUS, arena);
      List<double[]> sinkShares =
          worlds
              .withTimeout(Duration.ofMinutes(1))
              .call(
                  world -> {
                    var attention =
                        SequenceParallelAttention.of(scheme, world)
                            .withLocalAttention(local.apply(world.device()));
                    try (var setup = RankSetup.of(world, attention, layout, inputs, strides)) {
                      return runRank(setup, world.rank(), output, gradients);
                    }
                  });
      var results = new CaseResults(output, gradients);
      Arrays.setAll(
          results.dsinks, head -> sinkShares.stream().mapToDouble(share -> share[head]).sum());
      return results;
    }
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

  /** Writes a rank's tokens into the whole results, and returns its share of dsinks. */
  private double[] runRank(RankSetup setup, int rank, AttentionOutput output, Gradients gradients) {
    CaseTensors mine = setup.mine();
    TokenLayout layout = setup.layout();
    AttentionOutput myOutput = mine.newOutput(mine.q().dtype(), strides, setup.arena());
    Gradients myGradients = mine.newGradients(mine.q().dtype(), strides, setup.arena());
    try (var pass =
        setup.attention().forward(mine.q(), mine.k(), mine.v(), layout, mine.options(), myOutput)) {
      pass.backward(mine.dout(), myGradients);
    }
    layout.unshard(myOutput.out(), 1, rank, output.out());
    layout.unshard(myOutput.lse(), 2, rank, output.lse());
    layout.unshard(myGradients.dq(), 1, rank, gradients.dq());
    layout.keys().unshard(myGradients.dk(), 1, rank, gradients.dk());
    layout.keys().unshard(myGradients.dv(), 1, rank, gradients.dv());
    return myGradients.dsinks().map(CaseResults::read).orElse(new double[0]);
  }
}
