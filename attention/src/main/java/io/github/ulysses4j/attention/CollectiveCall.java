package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.internal.CancellationCheck;
import java.util.function.Supplier;

/** Makes the ranks of a call fail together. */
final class CollectiveCall {
  private CollectiveCall() {}

  /**
   * Runs a rank's part of a collective call. If it throws, the peers fail too, instead of waiting.
   * The rank at fault keeps its own exception; the others get one that names it. Either is thrown
   * only once no transfer touches the caller's tensors, which it may free at once.
   */
  static <T> T run(Communicator world, Supplier<T> part) {
    try {
      return CancellationCheck.during(world::checkHealthy, part);
    } catch (RankFailedException e) {
      if (world.size() > 1) {
        // The failure may come from another communicator, used by a caller's kernel.
        var _ = world.abort(e);
      }
      awaitTransfers(world, e);
      throw e;
    } catch (Throwable e) {
      if (world.size() > 1) {
        RankFailedException first = world.abort(e);
        awaitTransfers(world, e);
        if (!e.equals(first.getCause())) {
          first.addSuppressed(e);
          throw first;
        }
      }
      throw e;
    }
  }

  private static void awaitTransfers(Communicator world, Throwable failure) {
    try {
      world.synchronize();
    } catch (RankFailedException expected) {
      // They have ended, with the failure that is being thrown.
    } catch (RuntimeException e) {
      if (!e.equals(failure)) {
        failure.addSuppressed(e);
      }
    }
  }
}
