package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.bindings.testing.Emulator;

/**
 * A snapshot of the emulator's launch counters for one family of Hopper kernels, and for the Ampere
 * kernels that could replace it. A real GPU has no such counters. The family's self-test also
 * launches the Hopper kernels, so only the Ampere counters prove that a call did not fall back.
 */
record HopperLaunchCounts(
    String family, long forward, long backward, long ampereForward, long ampereBackward) {
  static HopperLaunchCounts from(AttentionCase spec) {
    int widest = Math.max(spec.dim, spec.valueDim);
    return from("hopper_" + spec.dtype + "_" + (widest <= 64 ? 64 : widest <= 128 ? 128 : 256));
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

  /**
   * Checks that the Hopper kernels have run since the snapshot, and the Ampere kernels have not.
   * Head dim 256 has no Hopper backward kernel, so there only the forward pass is checked.
   */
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
