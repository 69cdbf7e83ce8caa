package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.Scheme;

/** Writes a scheme as the command-line options that select it. */
public final class SchemeOptions {
  private SchemeOptions() {}

  public static String of(Scheme scheme) {
    var text = new StringBuilder("--strategy " + scheme.strategy());
    scheme.givenRingSize().ifPresent(size -> text.append(" --ring-size ").append(size));
    scheme.givenHeadGroups().ifPresent(groups -> text.append(" --head-groups ").append(groups));
    return text.append(isContiguous(scheme) ? " --contiguous" : "").toString();
  }

  /** Returns whether the scheme overrides its strategy's default layout with the contiguous one. */
  public static boolean isContiguous(Scheme scheme) {
    return !scheme.layout(4, 2).equals(Scheme.of(scheme.strategy()).layout(4, 2));
  }
}
