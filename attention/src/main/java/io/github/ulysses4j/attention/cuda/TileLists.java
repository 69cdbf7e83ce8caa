package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.mask.MaskTables;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;

/**
 * The lists that tell each strip which of its tiles the masks hide, and which they leave whole.
 * tile_list.cuh describes them. The GPU writes them before each launch that reads them.
 *
 * @param heads the query heads, or 1 if they share their lists
 * @param batch the batch rows, or 1 if they share their lists
 * @param holdRuns whether a list holds runs of tiles, or bits
 */
record TileLists(Strips strips, long heads, long batch, boolean holdRuns, long wordsPerList) {
  private static final int TILES_PER_WORD = 32;
  private static final int WORD_BYTES = 8;
  private static final int PARAMS_BYTES = 32;

  /** A list of runs may have this many words, even where one of bits would be shorter. */
  private static final int SHORT_LIST = 64;

  /** Returns whether any of these masks can hide pairs inside a segment's band. */
  static boolean areNeeded(AttentionOptions options, SequenceMask mask) {
    return hasTensors(options) || mask.hasRanges() || mask.hasHoles();
  }

  static boolean areNeeded(AttentionCall call) {
    return areNeeded(call.options(), SequenceMask.of(call));
  }

  private static boolean hasTensors(AttentionOptions options) {
    return options.blockMask().isPresent() || options.mask().isPresent();
  }

  static TileLists of(Strips strips) {
    AttentionCall call = strips.call();
    AttentionOptions options = call.options();
    var tables = new MaskTables(call);
    Tensor dense = options.mask().map(mask -> DenseArrays.partOf(mask, call)).orElse(null);
    boolean byHead =
        options.blockMask().filter(mask -> mask.size(0) > 1).isPresent()
            || (dense != null && dense.size(1) > 1);
    boolean byRow = !tables.rowsShareMasks() || (dense != null && dense.size(0) > 1);
    long ofBits = Math.ceilDiv(strips.mostTiles(), TILES_PER_WORD);
    long ofRuns = hasTensors(options) ? Long.MAX_VALUE : tables.mostRuns() + 1;
    boolean holdRuns = ofRuns <= Math.max(ofBits, SHORT_LIST);
    return new TileLists(
        strips,
        byHead ? call.q().size(2) : 1,
        byRow ? call.q().size(0) : 1,
        holdRuns,
        holdRuns ? ofRuns : ofBits);
  }

  /**
   * Returns the size of an allocation that holds a launch's lists, or 0 if it needs none. With
   * segments it is rounded up, so that other batches can reuse the block.
   */
  static long bytes(AttentionCall call, KernelFamily family, Pass pass, Runs runs) {
    if (!areNeeded(call) || !AttentionParams.hasPairs(call)) {
      return 0;
    }
    var strips = new Strips(call, family, pass, new MaskTables(call).mostSegments(), runs);
    long bytes = of(strips).words() * WORD_BYTES;
    return strips.segments() == 0 ? bytes : OptionArrays.roundedBytes(bytes / Float.BYTES);
  }

  /** Returns one of the kernels that prepare masks, and loads them all. */
  static Kernel maskKernel(CudaDevice device, String name) {
    return LoadedKernels.get(device, "attention_masks", name);
  }

  long headStride() {
    return heads == 1 ? 0 : strips.perHead() * wordsPerList();
  }

  long batchStride() {
    return batch == 1 ? 0 : heads * strips.perHead() * wordsPerList();
  }

  /** Writes the lists. {@code params} are those of the launch that reads them. */
  void write(CudaDevice device, KernelStruct params) {
    var struct = new KernelStruct(device, PARAMS_BYTES);
    long warps = holdRuns ? words() / wordsPerList : words();
    struct.fields.putLong(warps);
    struct
        .ints(strips.perHead(), heads, strips.width(), strips.tile())
        .flags(strips.areKeys(), strips.areKeys() && strips.family() instanceof HopperFamily);
    Kernel kernel = maskKernel(device, "list_tiles");
    params.launch(kernel, Math.ceilDiv(warps, kernel.shape().queries()), struct);
  }

  private long words() {
    return batch * heads * strips.perHead() * wordsPerList();
  }
}
