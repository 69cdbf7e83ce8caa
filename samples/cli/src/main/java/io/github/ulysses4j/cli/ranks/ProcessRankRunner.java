package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.ranks.Deployment.Transport;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.transformer.Refusal;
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
 * Runs this process as one rank of a launcher's job. Under {@code mpirun}, the processes first
 * connect over MPI on the CPU and agree on whether to use GPUs. It owns its communicators and their
 * devices.
 */
public final class ProcessRankRunner implements RankRunner {
  private final CommandEnvironment env;
  private final CommonOptions common;
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final RankGpus gpus;
  private final RankContext initialContext;
  private final RankContext context;
  private final Deployment deployment;

  /**
   * What one process found out about its GPU, NCCL and binding. A field that does not apply is
   * empty.
   */
  private record DeviceReport(
      String gpu, String gpuName, String unusableReason, String noNcclReason, String bindingWarning)
      implements Serializable {}

  private ProcessRankRunner(CommandEnvironment env, CommonOptions common) throws IOException {
    this.env = env;
    this.common = common;
    try {
      String bindingWarning = ThreadBudget.of(env).claim(common.threads).orElse("");
      gpus = RankGpus.open(common, this::assignGpus);
      closers.push(gpus::close);
      initialContext = join();
      deployment =
          runAbortingOnFailure(initialContext, _ -> Optional.of(agreeOnDeployment(bindingWarning)))
              .orElseThrow();
      context = deployment.isCuda() && env.isMpirun() ? joinOnGpus() : initialContext;
    } catch (IOException | RuntimeException | Error e) {
      closeAfter(e);
      throw e;
    }
  }

  static ProcessRankRunner open(CommandEnvironment env, CommonOptions common) throws IOException {
    try {
      common.check(env);
    } catch (Refusal e) {
      throw shareRefusal(env, e);
    }
    return new ProcessRankRunner(env, common);
  }

  /**
   * Turns a refusal of the command line, which every process makes, into a {@link SharedFailure}.
   * Under {@code mpirun} the processes connect and wait, so none ends the job before the leader
   * prints.
   */
  public static SharedFailure shareRefusal(CommandEnvironment env, Exception refusal) {
    var failure = new SharedFailure(Failures.describe(refusal), Failures.BAD_INPUT);
    if (!env.isMpirun()) {
      return failure;
    }
    try (var world = Processes.defaults().withCpu().fromEnvironment()) {
      failure = printOnLeader(new RankContext(world, env), failure);
    } catch (RuntimeException e) {
      failure.addSuppressed(e); // the user must correct the command line first
    }
    return failure;
  }

  @Override
  public Deployment deployment() {
    return deployment;
  }

  @Override
  public <T> Optional<T> call(Body<T> body) throws IOException {
    return runAbortingOnFailure(context, body);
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

  /** Picks a GPU by local rank. If the launcher binds GPUs, each process sees only its own. */
  private List<Gpu> assignGpus(List<Gpu> usable) {
    return List.of(usable.get(env.placement().orElseThrow().localRank() % usable.size()));
  }

  private RankContext join() {
    boolean onGpus = !env.isMpirun() && !gpus.devices().isEmpty();
    try {
      if (!env.isMpirun() && !gpus.unusableReason().isEmpty()) {
        // Under --device cuda this refuses now, before MPI is searched for.
        var _ = RankGpus.fallBack(common, gpus.unusableReason());
      }
      return closedWithRunner(
          (onGpus ? processes().withGpu() : processes().withCpu()).fromEnvironment());
    } catch (IllegalStateException | LibraryUnavailableException e) {
      throw Refusal.causedBy(e);
    }
  }

  private RankContext joinOnGpus() {
    CudaDevice device = gpus.devices().getFirst();
    return closedWithRunner(
        deployment.transport() == Transport.NCCL
            ? processes().connect(device, initialContext.world())
            : processes().fromEnvironment(device));
  }

  private Processes processes() {
    return Processes.defaults().withTimeout(common.timeout);
  }

  private RankContext closedWithRunner(Communicator world) {
    closers.push(world::close);
    return new RankContext(world, env);
  }

  private Deployment agreeOnDeployment(String bindingWarning) {
    List<DeviceReport> reports =
        initialContext.gather(DeviceReport.class, deviceReport(bindingWarning));
    var decision = new ArrayList<Deployment>();
    initialContext.onLeader(() -> decision.add(decide(reports)));
    return initialContext.broadcast(Deployment.class, decision::getFirst);
  }

  private DeviceReport deviceReport(String bindingWarning) {
    if (gpus.devices().isEmpty()) {
      return new DeviceReport("", "", gpus.unusableReason(), "", bindingWarning);
    }
    Gpu gpu = gpus.devices().getFirst().gpu();
    return new DeviceReport(
        gpu.uuid().toString(), gpu.name(), "", Nccl.unavailableReason().orElse(""), bindingWarning);
  }

  private Deployment decide(List<DeviceReport> reports) {
    int ranks = reports.size();
    var notices = new ArrayList<String>();
    var names = new LinkedHashMap<String, String>();
    reports.forEach(deviceReport -> names.put(deviceReport.gpu(), deviceReport.gpuName()));
    if (names.containsKey("")) {
      Optional<String> unusableReason = firstOf(reports, DeviceReport::unusableReason);
      if (unusableReason.isPresent() || names.size() > 1) {
        notices.add(
            RankGpus.fallBack(common, unusableReason.orElse("Only some processes see one.")));
      }
      firstOf(reports, DeviceReport::bindingWarning).ifPresent(notices::add);
      return new Deployment(ranks, ranks, Transport.MPI, List.of(), notices);
    }
    if (!env.isMpirun()) {
      // The processes are connected over NCCL, which shares a GPU if their NCCL_HOSTIDs differ.
      return new Deployment(ranks, ranks, Transport.NCCL, List.copyOf(names.values()), notices);
    }
    if (names.size() == ranks) {
      firstOf(reports, DeviceReport::noNcclReason)
          .ifPresent(why -> notices.add("Copying without NCCL. " + why));
    }
    Transport transport =
        names.size() == ranks && notices.isEmpty() ? Transport.NCCL : Transport.MPI;
    return new Deployment(ranks, ranks, transport, List.copyOf(names.values()), notices);
  }

  private static Optional<String> firstOf(
      List<DeviceReport> reports, Function<DeviceReport, String> text) {
    return reports.stream().map(text).filter(each -> !each.isEmpty()).findFirst();
  }

  /** Runs a body, and aborts the other processes if it fails or this process gets a signal. */
  private <T> Optional<T> runAbortingOnFailure(RankContext context, Body<T> body)
      throws IOException {
    var hook = new Thread(() -> onSignal(context), "ulysses-signal");
    try {
      Runtime.getRuntime().addShutdownHook(hook);
      return body.run(context);
    } catch (SharedFailure e) {
      throw printOnLeader(context, e);
    } catch (IOException | RuntimeException | Error e) {
      if (Failures.isShuttingDown()) {
        // The signal came before the hook was added, or the library's hook has aborted the world.
        var stopped = new Failures.Stopped();
        stopped.addSuppressed(e);
        abort(context, stopped);
        throw stopped;
      }
      abort(context, e);
      throw e;
    } finally {
      var _ = Failures.removeShutdownHook(hook);
    }
  }

  private void onSignal(RankContext context) {
    if (!context.isLeader()) {
      abort(context, new Failures.Stopped());
      Failures.letLeaderFinish();
    }
  }

  private void abort(RankContext context, Throwable cause) {
    var _ = context.world().abort(cause);
    var _ = initialContext.world().abort(cause);
  }

  private static SharedFailure printOnLeader(RankContext context, SharedFailure failure) {
    context.tell(List.of(Failures.describe(failure)));
    try {
      context.world().barrier().await();
    } catch (RankFailedException e) {
      failure.addSuppressed(e);
    }
    return failure.asPrinted();
  }
}
