package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.cli.console.Converters;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code attend} and {@code compare} that choose the attention mask. */
public final class MaskOptions {
  @Option(
      names = "--causal",
      negatable = true,
      description = "Hide later keys, aligned bottom-right.")
  private @Nullable Boolean causal;

  @Option(
      names = "--window",
      paramLabel = "L,R",
      description = "See only L keys back and R ahead; -1 is unbounded.")
  private Converters.@Nullable Window window;

  boolean isGiven() {
    return causal != null || window != null;
  }

  /** Returns the mask that the options name. The default applies only if neither is given. */
  public AttentionOptions mask(boolean causalByDefault) {
    boolean isCausal = isGiven() ? Boolean.TRUE.equals(causal) : causalByDefault;
    AttentionOptions options = isCausal ? AttentionOptions.causal() : AttentionOptions.full();
    return window == null ? options : options.withWindow(window.left(), window.right());
  }
}
