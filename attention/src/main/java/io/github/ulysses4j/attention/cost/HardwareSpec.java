package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.Hardware;
import java.util.EnumMap;
import java.util.Map;
import java.util.Objects;

/**
 * The data of a {@link Hardware}.
 *
 * @param figures a value for every key, in the unit that a hardware file gives it in
 */
public record HardwareSpec(String name, Map<HardwareKey, Double> figures) {
  public double get(HardwareKey key) {
    return Objects.requireNonNull(figures.get(key));
  }

  /** Returns a figure in bytes, FLOPs and seconds. */
  public double value(HardwareKey key) {
    return get(key) * key.unit.scale;
  }

  public HardwareSpec with(HardwareKey key, double value) {
    var changed = new EnumMap<>(figures);
    changed.put(key, key.checked(value));
    return new HardwareSpec(name, changed);
  }
}
