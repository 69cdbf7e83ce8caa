package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.cuda.HopperFamily.Kind;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** Chooses a call's kernels: Hopper's if they support the call, and otherwise Ampere's. */
final class KernelDispatcher {
  /** Code for sm_90a runs on no other architecture, older or newer. */
  private static final int HOPPER = 90;

  /** The unmasked kernels gain a few percent, so their larger tiles may not pad more than that. */
  private static final double MOST_PADDING = 1.04;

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

  /** Returns the family that runs a pass. It has passed its self-test. */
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
    Pass pass = params.backward() == null ? Pass.FORWARD : Pass.BACKWARD;
    boolean addressable =
        Stream.of(q, call.k(), call.v(), params.out()).allMatch(TensorMaps::canDescribe);
    // The last candidate is Ampere's, which passes or throws.
    return candidates(call, pass, params.isAligned(device), addressable)
        .filter(passesSelfTest)
        .findFirst()
        .orElseThrow();
  }

  /**
   * Returns the family that a pass will use if its strides are ordinary and the self-test passes.
   * The call's tensors need no memory.
   */
  KernelFamily likelyFamilyFor(AttentionCall call, Pass pass) {
    boolean aligned = isAligned(call.q().size(3), call.v().size(3));
    return candidates(call, pass, aligned, true).findFirst().orElseThrow();
  }

  /** Returns the families that calls on such a problem use, if their strides are aligned. */
  List<KernelFamily> familiesFor(
      AttentionShape shape, AttentionOptions options, SequenceMask mask) {
    boolean aligned = isAligned(shape.dim(), shape.valueDim());
    var families = new ArrayList<KernelFamily>();
    if (HopperDims.areWide(shape.dim(), shape.valueDim())) {
      families.addAll(wideFamilies(shape.dtype(), shape.valueDim(), Pass.FORWARD, aligned));
    } else if (hopperSupports(shape.dtype(), aligned, true)) {
      // Even under a causal mask, a ring has calls in which every pair is visible.
      families.addAll(
          hopperFamilies(shape.dtype(), shape.dim(), shape.valueDim(), options, mask, true));
    }
    // Any rank may get an empty call, which only the Ampere kernels take.
    families.add(
        AmpereFamily.of(shape.dtype(), shape.dim(), shape.valueDim(), options, mask, aligned));
    return families.stream().filter(passesSelfTest).toList();
  }

  private Stream<KernelFamily> candidates(
      AttentionCall call, Pass pass, boolean aligned, boolean addressable) {
    DType dtype = call.q().dtype();
    int dim = (int) call.q().size(3);
    int valueDim = (int) call.v().size(3);
    SequenceMask mask = SequenceMask.of(call);
    Stream<KernelFamily> ampere =
        Stream.of(AmpereFamily.of(dtype, dim, valueDim, call.options(), mask, aligned));
    // A tensor map cannot be empty.
    boolean isEmpty = !AttentionParams.hasPairs(call);
    if (!isEmpty && HopperDims.areWide(dim, valueDim)) {
      return Stream.concat(wideFamilies(dtype, valueDim, pass, aligned).stream(), ampere);
    }
    if (isEmpty || !hopperSupports(dtype, aligned, addressable)) {
      return ampere;
    }
    Band band = Band.of(call);
    boolean bandCovers =
        band.lowest() <= 1 - call.q().size(1) && band.highest() >= call.k().size(1) - 1;
    List<HopperFamily> all = hopperFamilies(dtype, dim, valueDim, call.options(), mask, bandCovers);
    double mostPadded = MOST_PADDING * (double) paddedLength(call, all.getLast(), pass);
    return Stream.concat(
        all.stream()
            .filter(family -> family.has(pass))
            .filter(
                family ->
                    family.kind() != Kind.UNMASKED
                        || (double) paddedLength(call, family, pass) <= mostPadded),
        ampere);
  }

  private List<HopperFamily> hopperFamilies(
      DType dtype,
      int dim,
      int valueDim,
      AttentionOptions options,
      SequenceMask mask,
      boolean bandCovers) {
    Kind kind;
    if (AttentionParams.changesScores(options, dim)) {
      kind = Kind.GENERAL;
    } else if (bandCovers && mask.isOnlyBand() && !TileLists.areNeeded(options, mask)) {
      kind = Kind.UNMASKED;
    } else {
      kind = Kind.PLAIN;
    }
    return HopperFamily.candidates(dtype, kind, HopperDims.of(dim, valueDim), settings.tiling());
  }

  /** Returns Hopper's family for a pass at head dims above 256, if it has one. */
  private List<KernelFamily> wideFamilies(DType dtype, int valueDim, Pass pass, boolean aligned) {
    String unsupported = "";
    if (pass != Pass.FORWARD) {
      unsupported = "the backward pass at head dims above 256";
    } else if (valueDim > HopperWideFamily.VALUE_DIM) {
      unsupported = "a head dim of V above " + HopperWideFamily.VALUE_DIM;
    }
    return usesHopperUnless(unsupported) && hopperSupports(dtype, aligned, true)
        ? List.of(new HopperWideFamily(dtype))
        : List.of();
  }

  /** Returns the tokens that a block loops over, rounded up to whole tiles. */
  private static long paddedLength(AttentionCall call, HopperFamily family, Pass pass) {
    int tile = pass == Pass.FORWARD ? family.shape(pass).keys() : family.shape(pass).queries();
    return Math.ceilDiv((pass == Pass.FORWARD ? call.k() : call.q()).size(1), tile) * tile;
  }

  private static boolean isAligned(long dim, long valueDim) {
    return (dim | valueDim) % 8 == 0;
  }

  private boolean hopperSupports(DType dtype, boolean aligned, boolean addressable) {
    String unsupported = "";
    if (dtype == DType.F32) {
      unsupported = "f32";
    } else if (!aligned) {
      unsupported = "head dims, strides or addresses that are no multiple of 16 bytes (8 elements)";
    } else if (!addressable) {
      unsupported = "strides that TMA cannot address, such as 0";
    }
    return usesHopperUnless(unsupported);
  }

  /**
   * Throws instead of returning false if the settings insist on Hopper's kernels.
   *
   * @param unsupported what those kernels lack for the call, or an empty string
   */
  private boolean usesHopperUnless(String unsupported) {
    Checks.require(
        unsupported.isEmpty() || settings.kernels() != Kernels.HOPPER,
        "%s is hopper, but those kernels do not cover %s. Set it to auto.",
        KernelSettings.KERNELS,
        unsupported);
    return prefersHopper && unsupported.isEmpty();
  }
}
