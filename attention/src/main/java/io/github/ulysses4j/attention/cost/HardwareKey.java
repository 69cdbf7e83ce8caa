package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.shape.Checks;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * A number that describes {@link Hardware}: its key in a file, its unit and its default. {@code
 * docs/planning.md} explains each.
 */
public enum HardwareKey {
  GPU("device.gpu", Unit.SWITCH, 1),
  SHARED("device.shared", Unit.SWITCH, 0),
  MEMORY("device.memory", Unit.GIB, HardwareKey.REQUIRED),
  BANDWIDTH("device.bandwidth", Unit.GB_PER_SECOND, HardwareKey.REQUIRED),
  CONVERSION("device.conversion", Unit.GB_PER_SECOND_OR_NONE, 0),
  FUSED("device.fused", Unit.GB_PER_SECOND_OR_NONE, 0),
  UNITS("device.units", Unit.COUNT, 1),
  LAUNCH("device.launch", Unit.MICROSECONDS, 10),
  MATMUL("matmul.rate", Unit.TFLOP_PER_SECOND, HardwareKey.REQUIRED),
  FORWARD("attention.forward", Unit.TFLOP_PER_SECOND, HardwareKey.REQUIRED),
  BACKWARD("attention.backward", Unit.TFLOP_PER_SECOND, HardwareKey.REQUIRED),
  DIM("attention.dim", Unit.COUNT, 128),
  SOFTMAX_DIMS("attention.softmaxDims", Unit.EXTRA, 20),
  EDGE_KEYS("attention.edgeKeys", Unit.EXTRA, 256),
  SCORES_FORWARD("scores.forward", Unit.NANOSECONDS, 0),
  SCORES_BACKWARD("scores.backward", Unit.NANOSECONDS, 0),
  HOST_MEMORY("host.memory", Unit.GIB, 2048),
  HOST_BANDWIDTH("host.bandwidth", Unit.GB_PER_SECOND, 25),
  NODE_RANKS("node.ranks", Unit.COUNT, 8),
  NODE_BANDWIDTH("node.bandwidth", Unit.GB_PER_SECOND, HardwareKey.REQUIRED),
  NODE_PEER_BANDWIDTH("node.peerBandwidth", Unit.GB_PER_SECOND, HardwareKey.REQUIRED),
  NODE_LATENCY("node.latency", Unit.MICROSECONDS, 15),
  NETWORK_BANDWIDTH("network.bandwidth", Unit.GB_PER_SECOND_OR_NONE, 0),
  NETWORK_SHARE("network.allToAllShare", Unit.FACTOR, 0.8),
  NETWORK_LATENCY("network.latency", Unit.MICROSECONDS, 30),
  MESSAGE("message.cost", Unit.MICROSECONDS, 2);

  private static final double REQUIRED = Double.NaN;

  /** A unit, with bounds that keep every prediction finite. */
  enum Unit {
    SWITCH("0 or 1", 1, 0, 1),
    COUNT("a whole number from 1 to 2^30", 1, 1, 1 << 30),
    EXTRA("from 0 to 1e6", 1, 0, 1e6),
    FACTOR("from 0.001 to 1000", 1, 1e-3, 1e3),
    GIB("in GiB, from 1e-6 to 1e9", 1 << 30, 1e-6, 1e9),
    GB_PER_SECOND("in GB/s, from 1e-9 to 1e6", 1e9, 1e-9, 1e6),
    GB_PER_SECOND_OR_NONE("in GB/s, from 1e-9 to 1e6, or 0 for none", 1e9, 1e-9, 1e6),
    TFLOP_PER_SECOND("in TFLOP/s, from 1e-12 to 1e6", 1e12, 1e-12, 1e6),
    MICROSECONDS("in microseconds, from 0 to 1e9", 1e-6, 0, 1e9),
    NANOSECONDS("in nanoseconds, from 0 to 1e9", 1e-9, 0, 1e9);

    final String rule;

    /** One unit in bytes, FLOPs and seconds. */
    final double scale;

    final double least;
    final double most;

    Unit(String rule, double scale, double least, double most) {
      this.rule = rule;
      this.scale = scale;
      this.least = least;
      this.most = most;
    }
  }

  final String key;
  final Unit unit;

  /** The value if a file leaves this key out, or NaN if a file must give it. */
  private final double defaultValue;

  HardwareKey(String key, Unit unit, double defaultValue) {
    this.key = key;
    this.unit = unit;
    this.defaultValue = defaultValue;
  }

  /** Returns the figures that have a default. */
  static Map<HardwareKey, Double> defaults() {
    var figures = new EnumMap<HardwareKey, Double>(HardwareKey.class);
    for (HardwareKey figure : values()) {
      if (!Double.isNaN(figure.defaultValue)) {
        figures.put(figure, figure.defaultValue);
      }
    }
    return figures;
  }

  public static HardwareKey of(String key) {
    for (HardwareKey figure : values()) {
      if (figure.key.equals(key)) {
        return figure;
      }
    }
    throw Checks.refusal(
        "Hardware has no figure '%.60s'. Use one of %s.",
        key, Arrays.stream(values()).map(each -> each.key).collect(Collectors.joining(", ")));
  }

  double checked(double value) {
    boolean whole = unit == Unit.SWITCH || unit == Unit.COUNT;
    boolean none = unit == Unit.GB_PER_SECOND_OR_NONE && value == 0;
    Checks.require(
        none || (value >= unit.least && value <= unit.most && (!whole || value % 1 == 0)),
        "%s is %s, but it must be %s.",
        key,
        value,
        unit.rule);
    return value;
  }
}
