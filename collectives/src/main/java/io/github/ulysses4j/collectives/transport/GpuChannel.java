package io.github.ulysses4j.collectives.transport;

import java.util.List;
import java.util.function.Supplier;

/**
 * One rank's end of a library that moves memory between GPUs, with a launch at both ends. Ranks
 * that are threads match their views on the host, and can then move the bytes through this.
 */
public interface GpuChannel {
  /**
   * Queues sends and receives on the rank's communication stream, as one group. The views are
   * contiguous and on the rank's GPU, and the peers are world ranks.
   *
   * @param onTimeout makes the world's failure if the GPU waits too long for these transfers
   */
  void launch(List<Transfer> sends, List<Transfer> receives, Supplier<WorldFailure> onTimeout);

  /** See {@link Transport#checkResults}. */
  void checkResults();

  /** Call this after the rank's calls have ended. */
  void close();
}
