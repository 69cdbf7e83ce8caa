package io.github.ulysses4j.collectives;

import java.util.EnumMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The sizes and the order of the axes of a {@link RankMesh}. An axis that is given no size has size
 * 1. A shape is immutable, and any thread may use it.
 */
public final class MeshShape {
  private static final MeshShape ONES = new MeshShape(Map.of(), null, List.of(MeshAxis.values()));

  private final Map<MeshAxis, Integer> sizes;
  private final @Nullable MeshAxis rest;
  private final List<MeshAxis> order;

  private MeshShape(Map<MeshAxis, Integer> sizes, @Nullable MeshAxis rest, List<MeshAxis> order) {
    this.sizes = sizes;
    this.rest = rest;
    this.order = order;
  }

  /** Returns a shape with this one axis. */
  public static MeshShape of(MeshAxis axis, int size) {
    return ONES.with(axis, size);
  }

  /** Returns a copy in which the axis has this size, even if it took the remaining ranks before. */
  public MeshShape with(MeshAxis axis, int size) {
    Objects.requireNonNull(axis, "axis");
    if (size < 1) {
      throw new IllegalArgumentException(
          ("The size of %s is %d, but it must be at least 1."
                  + " To give an axis the remaining ranks, use withRest.")
              .formatted(axis, size));
    }
    var changed = new EnumMap<MeshAxis, Integer>(MeshAxis.class);
    changed.putAll(sizes);
    changed.put(axis, size);
    return new MeshShape(changed, axis == rest ? null : rest, order);
  }

  /** Returns a copy in which the axis takes the remaining ranks. Only one axis may do so. */
  public MeshShape withRest(MeshAxis axis) {
    MeshShape unsized = with(axis, 1);
    if (unsized.rest != null) {
      throw new IllegalArgumentException(
          "Both %s and %s would take the remaining ranks, but only one axis can. Give one a size."
              .formatted(rest, axis));
    }
    return new MeshShape(unsized.sizes, axis, order);
  }

  /**
   * Returns a copy with these axes in this order, outermost first; the others keep their places. As
   * in a row-major array, consecutive ranks differ along the last axis.
   */
  public MeshShape withOrder(MeshAxis... axes) {
    List<MeshAxis> named = List.of(axes);
    if (Set.copyOf(named).size() != named.size()) {
      throw new IllegalArgumentException(
          "The order is %s, but it must name no axis twice. Remove the repeat.".formatted(named));
    }
    Iterator<MeshAxis> next = named.iterator();
    return new MeshShape(
        sizes,
        rest,
        order.stream().map(axis -> named.contains(axis) ? next.next() : axis).toList());
  }

  int size(MeshAxis axis) {
    return sizes.getOrDefault(Objects.requireNonNull(axis, "axis"), 1);
  }

  int coordinate(int rank, MeshAxis axis) {
    int size = size(axis);
    int outer = rank;
    for (MeshAxis inner : order.subList(order.indexOf(axis) + 1, order.size())) {
      outer /= size(inner);
    }
    return outer % size;
  }

  /** Gives the {@link #withRest} axis the remaining ranks, if the other sizes divide the ranks. */
  MeshShape fittedTo(int ranks) {
    long sized = product();
    return rest != null && ranks % sized == 0 ? with(rest, (int) (ranks / sized)) : this;
  }

  /** Throws unless this shape, which {@link #fittedTo} returned, has exactly this many ranks. */
  void checkHolds(int ranks) {
    if (rest != null) {
      throw new IllegalArgumentException(
          ("The mesh is %s, but the product of its sizes must divide the %d ranks."
                  + " Change a size, or the number of ranks.")
              .formatted(this, ranks));
    }
    if (product() != ranks) {
      throw new IllegalArgumentException(
          ("The mesh is %s, but the product of its sizes must equal the %d ranks."
                  + " Change a size, or let an axis take the remaining ranks with withRest.")
              .formatted(this, ranks));
    }
  }

  /** Returns the product of the sizes, capped at 2^31 so that it cannot overflow. */
  private long product() {
    long product = 1;
    for (int size : sizes.values()) {
      product = Math.min(product * size, Integer.MAX_VALUE + 1L);
    }
    return product;
  }

  /** Returns the axes that are in use, outermost first, such as {@code [DATA rest, TENSOR 2]}. */
  @Override
  public String toString() {
    return order.stream()
        .filter(axis -> axis == rest || size(axis) > 1)
        .map(axis -> axis + " " + (axis == rest ? "rest" : String.valueOf(size(axis))))
        .collect(Collectors.joining(", ", "[", "]"));
  }
}
