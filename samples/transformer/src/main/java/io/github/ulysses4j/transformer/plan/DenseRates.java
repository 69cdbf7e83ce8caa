package io.github.ulysses4j.transformer.plan;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.memory.DType;

/** How long one of a job's ranks takes for the work outside attention. */
record DenseRates(Hardware hardware, int ranks) {
  double matmulSeconds(double flops) {
    return launch(flops / hardware.get("matmul.rate") / 1e12);
  }

  /** Returns the time to read and write this many bytes. */
  double memorySeconds(double bytes) {
    return seconds(bytes, hardware.get("device.bandwidth"));
  }

  /** As {@link #memorySeconds}, for an operation with arithmetic, such as a norm. */
  double fusedSeconds(double bytes, DType dtype) {
    double fused = hardware.get("device.fused");
    double rate = fused > 0 || dtype == DType.F32 ? fused : hardware.get("device.conversion");
    return rate > 0 ? seconds(bytes, rate) : memorySeconds(bytes);
  }

  /** Returns the time of a copy between the device and the host. */
  double hostCopySeconds(double bytes) {
    return ranksPerDevice() * bytes / hardware.get("host.bandwidth") / 1e9;
  }

  /** Returns a rank's share of its host's memory. */
  double hostBytes() {
    return hardware.get("host.memory") * (1 << 30) / ranksPerNode();
  }

  private double seconds(double bytes, double gigabytesPerSecond) {
    return bytes == 0 ? 0 : launch(bytes / gigabytesPerSecond / 1e9);
  }

  private double launch(double seconds) {
    return ranksPerDevice() * (seconds + hardware.get("device.launch") / 1e6);
  }

  private double ranksPerDevice() {
    return hardware.get("device.shared") > 0 ? ranksPerNode() : 1;
  }

  private double ranksPerNode() {
    return Math.min(ranks, hardware.get("node.ranks"));
  }
}
