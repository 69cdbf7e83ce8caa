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

/** Chooses a call's kernels: Hopper's if they support the call, and otherwise Ampere's. */
final class KernelDispatcher {
  /** Code for sm_90a runs on no other architecture, older or newer. */
  private static final int HOPPER = 90;

  private final CudaDevice device;
  private final KernelSettings settings;
  private final Predicate<KernelFamily> passesSelfTest;
  private final boolean prefersHopper;

  /**
   * {@code passesSelfTest} returns false for a Hopper family that fails. It throws for an Ampere
   * family that fails, since there is nothing to fall back on.
   */
  KernelDispatcher(
      CudaDevice device, KernelSettings settings, Predicate<KernelFamily> passesSelfTest) {
    this.device = device;
    this.settings = settings;
    this.passesSelfTest = passesSelfTest;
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
      return selfTested(ampere);
    }
    String unsupported =
        unsupported(ampere, dim, call.options(), aligned, params.backward() != null);
    if (unsupported.isEmpty() && !HopperLaunch.canAddress(params)) {
      unsupported = "strides that TMA cannot address, such as 0";
    }
    return choose(ampere, unsupported);
  }

  /** Returns the families that calls on such a problem use, if their strides are aligned. */
  List<KernelFamily> familiesFor(AttentionShape shape, AttentionOptions options) {
    boolean aligned = (shape.dim() | shape.valueDim()) % 8 == 0;
    var ampere = AmpereFamily.of(shape.dtype(), shape.dim(), shape.valueDim(), options, aligned);
    if (!prefersHopper) {
      return List.of(selfTested(ampere));
    }
    boolean backward = shape.hasBackward();
    // Any rank may get an empty call, which only the Ampere kernels take, so they are always
    // included.
    return List.of(
        choose(ampere, unsupported(ampere, shape.dim(), options, aligned, false)),
        choose(ampere, unsupported(ampere, shape.dim(), options, aligned, backward)),
        selfTested(ampere));
  }

  private KernelFamily choose(AmpereFamily ampere, String unsupported) {
    Checks.require(
        unsupported.isEmpty() || settings.kernels() != Kernels.HOPPER,
        "%s is hopper, but those kernels do not cover %s. Set it to auto.",
        KernelSettings.KERNELS,
        unsupported);
    HopperFamily hopper = hopperFamily(ampere);
    return unsupported.isEmpty() && passesSelfTest.test(hopper) ? hopper : selfTested(ampere);
  }

  private KernelFamily selfTested(AmpereFamily family) {
    var _ = passesSelfTest.test(family);
    return family;
  }

  private HopperFamily hopperFamily(AmpereFamily ampere) {
    int tiling = ampere.dtype() == DType.BF16 ? settings.tiling() : 0;
    return new HopperFamily(ampere.dtype(), ampere.dim(), tiling);
  }

  /**
   * Returns the feature of a pass that the Hopper kernels do not support, or "" if there is none.
   */
  private String unsupported(
      AmpereFamily ampere, int dim, AttentionOptions options, boolean aligned, boolean backward) {
    if (ampere.dtype() == DType.F32) {
      return "f32";
    }
    if (ampere.general()) {
      return AmpereFamily.whyGeneral(dim, options, aligned);
    }
    if (backward && options.hasDeterministicBackward()) {
      return "the deterministic backward pass";
    }
    if (backward && !hopperFamily(ampere).has(Pass.BACKWARD)) {
      return "the backward pass at a head dim above 128";
    }
    return "";
  }
}
