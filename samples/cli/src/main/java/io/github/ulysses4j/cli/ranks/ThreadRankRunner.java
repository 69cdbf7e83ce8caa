package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.ranks.Deployment.Transport;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;

/** Ranks that are threads of this process. It owns their GPU devices. */
final class ThreadRankRunner implements RankRunner {
  static final int CPU_RANKS = 4;

  private final CommandEnvironment env;
  private final CommonOptions common;
  private final RankGpus gpus;
  private final Deployment deployment;

  private ThreadRankRunner(
      CommandEnvironment env, CommonOptions common, RankGpus gpus, Deployment deployment) {
    this.env = env;
    this.common = common;
    this.gpus = gpus;
    this.deployment = deployment;
  }

  static ThreadRankRunner open(CommandEnvironment env, CommonOptions common, int cpuRanks) {
    common.check(env);
    Optional<String> binding = ThreadBudget.of(env).claim(common.threads);
    Integer given = env.launcherSetsRanks() ? Integer.valueOf(1) : common.ranks;
    RankGpus gpus =
        RankGpus.open(
            common,
            usable ->
                IntStream.range(0, Objects.requireNonNullElse(given, usable.size()))
                    .mapToObj(rank -> usable.get(rank % usable.size()))
                    .toList());

    var notices = new ArrayList<String>();
    if (!gpus.unusableReason().isEmpty()) {
      notices.add(RankGpus.fallBack(common, gpus.unusableReason()));
    }
    List<Gpu> used = gpus.devices().stream().map(CudaDevice::gpu).distinct().toList();
    if (used.isEmpty()) {
      binding.ifPresent(notices::add);
    }
    int ranks =
        used.isEmpty() ? Objects.requireNonNullElse(given, cpuRanks) : gpus.devices().size();
    Transport transport = ranks == 1 ? Transport.NONE : Transport.THREADS;
    if (ranks > 1 && used.size() == ranks) {
      Nccl.unavailableReason().ifPresent(why -> notices.add("Copying without NCCL. " + why));
      transport = Nccl.isAvailable() ? Transport.NCCL : transport;
    }
    List<String> names = used.stream().map(Gpu::name).toList();
    return new ThreadRankRunner(
        env, common, gpus, new Deployment(ranks, 1, transport, names, notices));
  }

  @Override
  public Deployment deployment() {
    return deployment;
  }

  @Override
  public <T> Optional<T> call(Body<T> body) {
    Ranks ranks = Ranks.of(deployment.ranks()).withTimeout(common.timeout);
    if (deployment.isCuda()) {
      ranks = ranks.withDevices(gpus.devices()::get);
    }
    if (deployment.transport() == Transport.NCCL) {
      ranks = ranks.withNccl();
    }
    return ranks.call(world -> run(body, world)).getFirst();
  }

  private <T> Optional<T> run(Body<T> body, Communicator world) {
    try {
      return body.run(new RankContext(world, env));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void close() {
    gpus.close();
  }
}
