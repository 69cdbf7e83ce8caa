package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Independent copies between matching views, gathered so that one kernel can make them. */
final class Copies {
  private final List<Tensor> targets = new ArrayList<>();
  private final List<Tensor> sources = new ArrayList<>();

  /** Adds a copy, unless there is nothing to move. */
  void add(Tensor target, Tensor source) {
    if (Views.needCopy(target, source)) {
      targets.add(target);
      sources.add(source);
    }
  }

  /** Makes those between views on this device together, and any others one by one. */
  void runOn(Device device) {
    var together = new Copies();
    for (int i = 0; i < targets.size(); i++) {
      Tensor target = targets.get(i);
      Tensor source = sources.get(i);
      if (target.device() == device && source.device() == device) {
        together.targets.add(target);
        together.sources.add(source);
      } else {
        target.copyFrom(source);
      }
    }
    if (!together.targets.isEmpty()) {
      device.copyAll(together.targets, together.sources);
    }
  }

  /** As {@link #runOn}, but with no kernel if the copy engines can do it all. */
  void runWithoutNeedlessKernel(Device device) {
    if (targets.stream().allMatch(Tensor::isContiguous)
        && sources.stream().allMatch(Tensor::isContiguous)) {
      IntStream.range(0, targets.size()).forEach(i -> targets.get(i).copyFrom(sources.get(i)));
    } else {
      runOn(device);
    }
  }
}
