package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Host;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.ranks.Deployment.Transport;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.CudaDevice;
import java.io.IOException;
import java.io.Serializable;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/**
 * Ranks that are the processes of a launcher; this process is one. Under {@code mpirun} they meet
 * over MPI first, and agree there on GPUs or the CPU. It owns its worlds and their devices.
 */
public final class ProcessCrew implements Crew {
  private final Host host;
  private final CommonOptions common;
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final Gpus gpus;
  private final Team first;
  private final Team team;
  private final Deployment deployment;

  /** What one process has found. Each text is empty where it does not apply. */
  private record Offer(String gpu, String gpuName, String obstacle, String noNccl, String binding)
      implements Serializable {}

  private ProcessCrew(Host host, CommonOptions common) throws IOException {
    this.host = host;
    this.common = common;
    try {
      String binding = Cores.of(host).claim(common.threads).orElse("");
      gpus = Gpus.open(common, this::deal);
      closers.push(gpus::close);
      first = join();
      deployment = guarded(first, _ -> Optional.of(place(binding))).orElseThrow();
      team = deployment.isCuda() && host.seat().isMpirun() ? joinOnGpus() : first;
    } catch (IOException | RuntimeException | Error e) {
      closeAfter(e);
      throw e;
    }
  }

  static ProcessCrew open(Host host, CommonOptions common) throws IOException {
    try {
      common.check(host.seat());
    } catch (BadInputException e) {
      throw share(host, e);
    }
    return new ProcessCrew(host, common);
  }

  /**
   * Returns a refusal of the command line, which all processes have made, as one for all. Under
   * {@code mpirun} they meet for it, so that none ends the job before the leader has printed.
   */
  public static SharedFailure share(Host host, Exception refusal) {
    var failure = new SharedFailure(Failures.describe(refusal), Failures.BAD_INPUT);
    if (!host.seat().isMpirun()) {
      return failure;
    }
    try (var world = Processes.defaults().withCpu().fromEnvironment()) {
      failure = announce(new Team(world, host), failure);
    } catch (RuntimeException e) {
      failure.addSuppressed(e); // the refusal is still the thing to mend first
    }
    return failure;
  }

  @Override
  public Deployment deployment() {
    return deployment;
  }

  @Override
  public <T> Optional<T> call(Body<T> body) throws IOException {
    return guarded(team, body);
  }

  @Override
  public void close() {
    Runnable closer = closers.poll();
    if (closer != null) {
      try {
        closer.run();
      } finally {
        close();
      }
    }
  }

  private void closeAfter(Throwable failure) {
    try {
      close();
    } catch (RuntimeException e) {
      failure.addSuppressed(e);
    }
  }

  /** A launcher that binds GPUs shows each process only its own. */
  private List<Gpu> deal(List<Gpu> usable) {
    return List.of(usable.get(host.seat().localRank() % usable.size()));
  }

  private Team join() {
    boolean onGpus = !host.seat().isMpirun() && !gpus.devices().isEmpty();
    try {
      if (!host.seat().isMpirun() && !gpus.obstacle().isEmpty()) {
        var _ = Gpus.fallBack(common, gpus.obstacle()); // may refuse, before MPI is looked for
      }
      return own((onGpus ? processes().withGpu() : processes().withCpu()).fromEnvironment());
    } catch (IllegalStateException | LibraryUnavailableException e) {
      throw new BadInputException("", e);
    }
  }

  private Team joinOnGpus() {
    CudaDevice device = gpus.devices().getFirst();
    return own(
        deployment.transport() == Transport.NCCL
            ? processes().connect(device, first.world())
            : processes().fromEnvironment(device));
  }

  private Processes processes() {
    return Processes.defaults().withTimeout(common.timeout);
  }

  private Team own(Communicator world) {
    closers.push(world::close);
    return new Team(world, host);
  }

  private Deployment place(String binding) {
    List<Offer> offers = first.gather(Offer.class, offer(binding));
    var decided = new ArrayList<Deployment>();
    first.onLeader(() -> decided.add(decide(offers)));
    return first.broadcast(Deployment.class, decided::getFirst);
  }

  private Offer offer(String binding) {
    if (gpus.devices().isEmpty()) {
      return new Offer("", "", gpus.obstacle(), "", binding);
    }
    Gpu gpu = gpus.devices().getFirst().gpu();
    return new Offer(
        gpu.uuid().toString(), gpu.name(), "", Nccl.unavailableReason().orElse(""), binding);
  }

  private Deployment decide(List<Offer> offers) {
    int ranks = offers.size();
    var notices = new ArrayList<String>();
    var names = new LinkedHashMap<String, String>();
    offers.forEach(offer -> names.put(offer.gpu(), offer.gpuName()));
    if (names.containsKey("")) {
      Optional<String> obstacle = firstOf(offers, Offer::obstacle);
      if (obstacle.isPresent() || names.size() > 1) {
        notices.add(Gpus.fallBack(common, obstacle.orElse("Only some processes see one.")));
      }
      firstOf(offers, Offer::binding).ifPresent(notices::add);
      return new Deployment(ranks, ranks, Transport.MPI, List.of(), notices);
    }
    if (!host.seat().isMpirun()) {
      // They have met over NCCL, which lets processes with different NCCL_HOSTIDs share a GPU.
      return new Deployment(ranks, ranks, Transport.NCCL, List.copyOf(names.values()), notices);
    }
    if (names.size() == ranks) {
      firstOf(offers, Offer::noNccl).ifPresent(why -> notices.add("Copying without NCCL. " + why));
    }
    Transport transport =
        names.size() == ranks && notices.isEmpty() ? Transport.NCCL : Transport.MPI;
    return new Deployment(ranks, ranks, transport, List.copyOf(names.values()), notices);
  }

  private static Optional<String> firstOf(List<Offer> offers, Function<Offer, String> text) {
    return offers.stream().map(text).filter(each -> !each.isEmpty()).findFirst();
  }

  /** Runs a body, and lets the other processes know if it fails or this process is told to end. */
  private <T> Optional<T> guarded(Team team, Body<T> body) throws IOException {
    var hook = new Thread(() -> onSignal(team), "ulysses-signal");
    Runtime.getRuntime().addShutdownHook(hook);
    try {
      return body.run(team);
    } catch (SharedFailure e) {
      throw announce(team, e);
    } catch (IOException | RuntimeException | Error e) {
      abort(team, e);
      if (!withdraw(hook)) {
        // Hooks run in no order, so the library's may have failed the world before ours did.
        var stopped = new Failures.Stopped();
        stopped.addSuppressed(e);
        throw stopped;
      }
      throw e;
    } finally {
      var _ = withdraw(hook);
    }
  }

  /** Removes a hook, and returns false if the process is already ending. */
  private static boolean withdraw(Thread hook) {
    try {
      Runtime.getRuntime().removeShutdownHook(hook);
      return true;
    } catch (IllegalStateException _) {
      return false;
    }
  }

  private void onSignal(Team team) {
    if (!team.isLeader()) {
      abort(team, new Failures.Stopped());
      Failures.letLeaderFinish();
    }
  }

  private void abort(Team team, Throwable cause) {
    var _ = team.world().abort(cause);
    var _ = first.world().abort(cause);
  }

  private static SharedFailure announce(Team team, SharedFailure failure) {
    team.tell(List.of(Failures.describe(failure)));
    try {
      team.world().barrier().await();
    } catch (RankFailedException e) {
      failure.addSuppressed(e);
    }
    return failure.asPrinted();
  }
}
