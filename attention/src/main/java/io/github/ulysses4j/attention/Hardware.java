package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import java.io.IOException;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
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

  private final String name;
  private final Map<Figure, Double> figures;

  /** Takes the figures in their own units. */
  Hardware(String name, Map<Figure, Double> figures) {
    this.name = name;
    this.figures = new EnumMap<>(figures);
  }

  /** Returns the names that {@link #named} takes. */
  public static List<String> names() {
    return NAMES;
  }

  /**
   * Returns nodes of eight such GPUs, with their usual network. The figures are other people's
   * measurements of the best public kernels in 16-bit types, and not ours.
   */
  public static Hardware named(String name) {
    return HardwareFile.builtIn(name);
  }

  /**
   * Reads lines of {@code key = value}, as {@link #toString} writes them. {@code base = NAME} takes
   * the figures that the file leaves out from {@link #named}.
   *
   * @throws IllegalArgumentException if a key is unknown, repeated or missing, or a value is bad
   */
  public static Hardware read(Path file) throws IOException {
    return HardwareFile.read(file);
  }

  /**
   * Measures the ranks' devices and links, in a few seconds. It is collective, and gives every rank
   * the same figures. They hold best for this shape's type and head dim, and this many ranks. A CPU
   * counts as having the memory of its pool's limit.
   *
   * @param ranksPerNode how many consecutive ranks share fast links: all, if they are on one host
   */
  public static Hardware measure(Communicator world, AttentionShape shape, int ranksPerNode) {
    return CollectiveCall.run(world, () -> new Calibration(world, shape, ranksPerNode).run());
  }

  /** Returns its name. */
  public String name() {
    return name;
  }

  /** Returns whether its devices are GPUs. */
  public boolean isGpu() {
    return value(Figure.GPU) > 0;
  }

  /** Returns a figure, in the unit that a file gives it in. */
  public double get(String key) {
    return given(Figure.of(key));
  }

  /** Returns this hardware with another value for a figure. */
  public Hardware with(String key, double value) {
    Figure figure = Figure.of(key);
    var changed = new EnumMap<>(figures);
    changed.put(figure, figure.checked(value));
    return new Hardware(name, changed);
  }

  /** Returns a figure in bytes, FLOPs and seconds. */
  double value(Figure figure) {
    return given(figure) * figure.unit.scale;
  }

  private double given(Figure figure) {
    return Objects.requireNonNull(figures.get(figure));
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Hardware that && name.equals(that.name) && figures.equals(that.figures);
  }

  @Override
  public int hashCode() {
    return Objects.hash(name, figures);
  }

  /** Returns the text of a file that {@link #read} takes. */
  @Override
  public String toString() {
    return HardwareFile.format(this);
  }
}
