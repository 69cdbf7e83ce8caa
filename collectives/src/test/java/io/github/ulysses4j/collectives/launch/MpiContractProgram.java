package io.github.ulysses4j.collectives.launch;

import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import io.github.ulysses4j.bindings.mpi.MpiComm;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.FailureCases;
import io.github.ulysses4j.collectives.MemoryLinks;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.condition.EnabledIf;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;
import org.junit.platform.launcher.listeners.SummaryGeneratingListener;

/**
 * Runs {@link CommunicatorContract} inside an MPI job, in one of two ways.
 *
 * <p>{@code relayed} runs every case. Some cases share latches between their ranks, so the ranks
 * are threads of process 0, and each of their messages goes through MPI to process 1 and back.
 *
 * <p>{@code apart} runs the other cases with a process for each rank, and needs eight.
 */
final class MpiContractProgram {
  private static final Set<String> SHARING_MEMORY =
      Set.of(
          "barrierLetsNobodyPassUntilAllHaveCome",
          "aCallHoldsItsTensorsAfterTheirArenaCloses",
          "aBuilderMayChangeOnceItsCallIsIssued",
          "callsIssuedBeforeCloseStillComplete",
          "theWaitForAnAgreementIsIdleTime");

  private static final Duration PATIENT = Duration.ofMinutes(2);

  private static @Nullable Connector connector;

  private interface Connector {
    List<Communicator> connect(int ranks, Duration timeout);
  }

  private MpiContractProgram() {}

  @EnabledIf("isInAJob")
  static class Contract extends CommunicatorContract {
    static boolean isInAJob() {
      return connector != null;
    }

    @Override
    protected List<Communicator> connect(int ranks, Duration timeout) {
      return Objects.requireNonNull(connector).connect(ranks, timeout);
    }

    @Override
    protected boolean meetsOnHost() {
      return false;
    }
  }

  public static void main(String[] arguments) {
    MpiComm comm =
        MpiJob.join(LaunchEnvironment.from(System.getenv()).orElseThrow(), PATIENT, PATIENT).comm;
    if (arguments[0].equals("apart")) {
      int[] tag = {0};
      connector =
          (ranks, timeout) -> {
            var link = new MpiLink(comm, ranks, ++tag[0]);
            return comm.rank < ranks ? List.of(MemoryLinks.onOwnCpu(link, timeout)) : List.of();
          };
      run(
          each ->
              FilterResult.includedIf(
                  !each.getSource().filter(MpiContractProgram::sharesMemory).isPresent()));
    } else if (comm.rank == 0) {
      try (var relay = new MpiRelay(comm)) {
        connector =
            (ranks, timeout) ->
                relay.links(ranks).stream()
                    .map(link -> MemoryLinks.onOwnCpu(link, timeout))
                    .toList();
        run(_ -> FilterResult.included("all"));
      }
    } else {
      MpiRelay.serve(comm);
    }
  }

  private static boolean sharesMemory(Object source) {
    return source instanceof MethodSource method
        && (SHARING_MEMORY.contains(method.getMethodName())
            || FailureCases.class.isAssignableFrom(method.getJavaClass()));
  }

  private static void run(PostDiscoveryFilter filter) {
    var listener = new SummaryGeneratingListener();
    var request =
        LauncherDiscoveryRequestBuilder.request()
            .selectors(selectClass(Contract.class))
            .filters(filter);
    LauncherFactory.create().execute(request.build(), listener);
    var summary = listener.getSummary();
    summary.printFailuresTo(new PrintWriter(System.out, true, StandardCharsets.UTF_8), 30);
    long passed = summary.getTestsSucceededCount();
    System.out.println(passed + " of " + summary.getTestsFoundCount() + " cases passed");
    if (summary.getTotalFailureCount() > 0
        || passed == 0
        || passed < summary.getTestsFoundCount()) {
      throw new AssertionError("The contract is not met.");
    }
  }
}
