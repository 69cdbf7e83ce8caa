package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cost.Calibration;
import io.github.ulysses4j.attention.cost.HardwareFile;
import io.github.ulysses4j.attention.cost.HardwareKey;
import io.github.ulysses4j.attention.cost.HardwareSpec;
import io.github.ulysses4j.collectives.Communicator;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a {@link CostModel} knows of a cluster: the sustained speeds and the memory of one device,
 * and a rank's links within its node and beyond. Each figure has a key, such as {@code
 * network.bandwidth}; {@code docs/planning.md} lists them with their units.
 *
 * <p>Immutable; any thread may use it.
 */
public final class Hardware {
  private static final List<String> NAMES = List.of("a100", "h100", "h200", "b200", "mi300x");

  final HardwareSpec spec;

  private Hardware(HardwareSpec spec) {
    this.spec = spec;
  }

  /** Returns the names that {@link #named} takes. */
  public static List<String> names() {
    return NAMES;
  }

  /**
   * Returns a cluster of the named GPU, with eight in a node and their usual network. The figures
   * are other people's measurements of the best public kernels in 16-bit types, and not ours.
   */
  public static Hardware named(String name) {
    return new Hardware(HardwareFile.builtIn(name));
  }

  /**
   * Reads lines of {@code key = value}, as {@link #toString} writes them. {@code base = NAME} takes
   * the figures that the file leaves out from {@link #named}.
   *
   * @throws IllegalArgumentException if a key is unknown, repeated or missing, or a value is bad
   */
  public static Hardware read(Path file) throws IOException {
    return new Hardware(HardwareFile.read(file));
  }

  /**
   * Measures the ranks' devices and links, in a few seconds. It is collective, and gives every rank
   * the same figures. The figures are most accurate for this shape's type and head dim, and for
   * this number of ranks. A CPU's memory is taken to be its pool's limit.
   *
   * @param ranksPerNode how many consecutive ranks share fast links: all, if they are on one host
   */
  public static Hardware measure(Communicator world, AttentionShape shape, int ranksPerNode) {
    return CollectiveCall.run(
        world, () -> new Hardware(new Calibration(world, shape, ranksPerNode).run()));
  }

  /** Returns its name. */
  public String name() {
    return spec.name();
  }

  /** Returns whether its devices are GPUs. */
  public boolean isGpu() {
    return spec.get(HardwareKey.GPU) > 0;
  }

  /** Returns a figure, in the unit that a file gives it in. */
  public double get(String key) {
    return spec.get(HardwareKey.of(key));
  }

  /** Returns this hardware with another value for a figure. */
  public Hardware with(String key, double value) {
    return new Hardware(spec.with(HardwareKey.of(key), value));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Hardware that && spec.equals(that.spec);
  }

  @Override
  public int hashCode() {
    return spec.name().hashCode();
  }

  /** Returns the text of a file that {@link #read} takes. */
  @Override
  public String toString() {
    return HardwareFile.format(spec);
  }
}
