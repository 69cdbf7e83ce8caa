package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.bindings.testing.Emulator;

/**
 * The emulator's counts of a Hopper family's launches, from some moment on. Hardware keeps none.
 * The guard's launches count too, so it is Ampere's that show whether a call went astray.
 */
record HopperLaunchCounts(
    String family, long forward, long backward, long ampereForward, long ampereBackward) {
  static HopperLaunchCounts from(AttentionCase c) {
    int widest = Math.max(c.dim, c.valueDim);
    return from("hopper_" + c.dtype + "_" + (widest <= 64 ? 64 : widest <= 128 ? 128 : 256));
  }

  static HopperLaunchCounts from(String family) {
    String rest = family.replaceAll("^hopper_|_t\\d$", "");
    return new HopperLaunchCounts(
        family,
        count("forward_" + family),
        count("backward_" + family),
        count("forward_plain_" + rest) + count("forward_general_" + rest),
        count("backward_plain_" + rest) + count("backward_general_" + rest));
  }

  /** Checks that each pass that the family has ran on it, and none of those on Ampere's kernels. */
  void assertThatAllPassesRan(Object description) {
    if (!Emulator.isActive()) {
      return;
    }
    HopperLaunchCounts now = from(family);
    assertThat(now.forward).as("forward launches; %s", description).isGreaterThan(forward);
    if (!family.contains("_256")) {
      assertThat(now.backward).as("backward launches; %s", description).isGreaterThan(backward);
      assertThat(now.ampereForward).as("on Ampere; %s", description).isEqualTo(ampereForward);
      assertThat(now.ampereBackward).as("on Ampere; %s", description).isEqualTo(ampereBackward);
    }
  }

  private static long count(String kernel) {
    return Emulator.isActive() ? Emulator.counter("launches:" + kernel) : 0;
  }
}
