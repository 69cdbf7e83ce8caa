package io.github.ulysses4j.transformer.train;

import java.io.UncheckedIOException;
import java.util.function.Supplier;

/** Makes all ranks fail together when one fails at local work, such as reading a file. */
public interface FailTogether {
  /**
   * Runs a step that makes no collective call. Every rank calls it. If the step throws a {@link
   * Refusal} or an {@link UncheckedIOException} on any rank, this throws on all.
   */
  <T> T get(Supplier<T> step);

  /** As {@link #get}, with no result. */
  default void run(Runnable step) {
    var _ =
        get(
            () -> {
              step.run();
              return true;
            });
  }
}
