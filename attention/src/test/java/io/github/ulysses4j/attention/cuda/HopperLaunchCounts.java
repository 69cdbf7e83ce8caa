package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.cuda.HopperFamily.Kind;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** Tells which Hopper kernels an action launches, from the emulator's counters. */
final class HopperLaunchCounts {
  private HopperLaunchCounts() {}

  /** Returns every family that the dispatcher can choose. */
  static List<HopperFamily> families() {
    var families = new ArrayList<HopperFamily>();
    for (DType dtype : List.of(DType.BF16, DType.F16)) {
      for (HopperDims dims : HopperDims.ALL) {
        for (Kind kind : Kind.values()) {
          for (int tiling = 0; tiling < HopperFamily.TILINGS; tiling++) {
            families.addAll(HopperFamily.candidates(dtype, kind, dims, tiling));
          }
        }
      }
    }
    return families.stream().distinct().toList();
  }

  /**
   * Runs the action, and checks that the forward and backward kernels that it launches on Hopper
   * are the expected ones. A real GPU has no counters, so there it only runs the action.
   */
  static void assertLaunches(Runnable action, String... expected) {
    Map<String, Long> before = counts();
    action.run();
    if (Emulator.isActive()) {
      Set<String> launched =
          counts().entrySet().stream()
              .filter(each -> !each.getValue().equals(before.get(each.getKey())))
              .map(Map.Entry::getKey)
              .collect(Collectors.toSet());
      assertThat(launched).containsExactlyInAnyOrder(expected);
    }
  }

  private static Map<String, Long> counts() {
    var counts = new HashMap<String, Long>();
    for (HopperFamily family : Emulator.isActive() ? families() : List.<HopperFamily>of()) {
      for (Pass pass : List.of(Pass.FORWARD, Pass.BACKWARD)) {
        counts.put(
            family.kernelName(pass), Emulator.counter("launches:" + family.kernelName(pass)));
      }
    }
    return counts;
  }
}
