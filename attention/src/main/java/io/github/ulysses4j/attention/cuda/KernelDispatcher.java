package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.function.Predicate;

/** Chooses a call's kernels: Hopper's where they cover it, and Ampere's for the rest. */
final class KernelDispatcher {
  /** Code for sm_90a runs on no other architecture, older or newer. */
  private static final int HOPPER = 90;

  private final CudaDevice device;
  private final KernelSettings settings;
  private final Predicate<KernelFamily> trusted;
  private final boolean prefersHopper;

  /** {@code trusted} may refuse a Hopper family, and throws where there is no other. */
  KernelDispatcher(CudaDevice device, KernelSettings settings, Predicate<KernelFamily> trusted) {
    this.device = device;
    this.settings = settings;
    this.trusted = trusted;
    int capability = device.gpu().computeCapability();
    Checks.require(
        settings.kernels() != Kernels.HOPPER || capability == HOPPER,
        "%s is hopper, but those kernels run on sm_90 alone, and %s is sm_%d. Set it to auto.",
        KernelSettings.KERNELS,
        device.gpu(),
        capability);
    prefersHopper = settings.kernels() != Kernels.AMPERE && capability == HOPPER;
  }

  boolean prefersHopper() {
    return prefersHopper;
  }

  KernelFamily familyFor(AttentionParams params) {
    AttentionCall call = params.call();
    Tensor q = call.q();
    long longest = Math.max(q.size(0), Math.max(q.size(1), call.k().size(1)));
    Checks.require(
        longest <= AttentionParams.MAX_LENGTH,
        "q is %s and k is %s, but one call on a GPU takes up to %d tokens or batch rows."
            + " Use a ring, or call it on pieces.",
        q,
        call.k(),
        AttentionParams.MAX_LENGTH);
    int dim = (int) q.size(3);
    int valueDim = (int) call.v().size(3);
    boolean aligned = params.isAligned(device);
    var ampere = AmpereFamily.of(q.dtype(), dim, valueDim, call.options(), aligned);
    // A tensor map cannot be empty.
    if (!prefersHopper || q.elementCount() == 0 || call.k().elementCount() == 0) {
      return vouchedFor(ampere);
    }
    String obstacle = obstacle(ampere, dim, call.options(), aligned, params.backward() != null);
    if (obstacle.isEmpty() && !HopperLaunch.canAddress(params)) {
      obstacle = "strides that TMA cannot address, such as 0";
    }
    return choose(ampere, obstacle);
  }

  /** Returns the families that calls on such a problem use, if their strides are aligned. */
  List<KernelFamily> familiesFor(AttentionShape shape, AttentionOptions options) {
    boolean aligned = (shape.dim() | shape.valueDim()) % 8 == 0;
    var ampere = AmpereFamily.of(shape.dtype(), shape.dim(), shape.valueDim(), options, aligned);
    if (!prefersHopper) {
      return List.of(vouchedFor(ampere));
    }
    boolean backward = shape.hasBackward();
    // Any rank may have an empty call, so Ampere's are always among them.
    return List.of(
        choose(ampere, obstacle(ampere, shape.dim(), options, aligned, false)),
        choose(ampere, obstacle(ampere, shape.dim(), options, aligned, backward)),
        vouchedFor(ampere));
  }

  private KernelFamily choose(AmpereFamily ampere, String obstacle) {
    Checks.require(
        obstacle.isEmpty() || settings.kernels() != Kernels.HOPPER,
        "%s is hopper, but those kernels do not cover %s. Set it to auto.",
        KernelSettings.KERNELS,
        obstacle);
    HopperFamily hopper = counterpart(ampere);
    return obstacle.isEmpty() && trusted.test(hopper) ? hopper : vouchedFor(ampere);
  }

  private KernelFamily vouchedFor(AmpereFamily family) {
    var _ = trusted.test(family);
    return family;
  }

  private HopperFamily counterpart(AmpereFamily ampere) {
    int tiling = ampere.dtype() == DType.BF16 ? settings.tiling() : 0;
    return new HopperFamily(ampere.dtype(), ampere.dim(), tiling);
  }

  /** Returns what keeps Hopper's kernels from a pass, or nothing. */
  private String obstacle(
      AmpereFamily ampere, int dim, AttentionOptions options, boolean aligned, boolean backward) {
    if (ampere.dtype() == DType.F32) {
      return "f32";
    }
    if (ampere.general()) {
      return AmpereFamily.beyondPlain(dim, options, aligned);
    }
    if (backward && options.hasDeterministicBackward()) {
      return "the deterministic backward pass";
    }
    if (backward && !counterpart(ampere).passes().contains(Pass.BACKWARD)) {
      return "the backward pass at a head dim above 128";
    }
    return "";
  }
}
