package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.memory.CudaDevice;

/**
 * The lists that tell each strip which of its tiles a block mask hides, and which it leaves whole.
 * tile_list.cuh describes them. The GPU writes them before each launch that reads them.
 *
 * @param heads the query heads, or 1 if they share their lists
 * @param batch the batch rows, or 1 if they share their lists
 */
record TileLists(Strips strips, long heads, long batch) {
  private static final int TILES_PER_WORD = 32;
  private static final int WORD_BYTES = 8;
  private static final int PARAMS_BYTES = 32;

  static TileLists of(Strips strips) {
    AttentionCall call = strips.call();
    boolean byHead = call.options().blockMask().filter(mask -> mask.size(0) > 1).isPresent();
    return new TileLists(
        strips,
        byHead ? call.q().size(2) : 1,
        OptionArrays.rowsShareDocuments(call) ? 1 : call.q().size(0));
  }

  /**
   * Returns the size of an allocation that holds a launch's lists, or 0 if it needs none. With
   * documents it is rounded up, so that other batches can reuse the block.
   */
  static long bytes(AttentionCall call, KernelFamily family, Pass pass, Runs runs) {
    if (call.options().blockMask().isEmpty()
        || call.q().elementCount() == 0
        || call.k().elementCount() == 0) {
      return 0;
    }
    var strips = new Strips(call, family, pass, OptionArrays.mostDocuments(call), runs);
    long bytes = of(strips).words() * WORD_BYTES;
    return strips.documents() == 0 ? bytes : OptionArrays.roundedBytes(bytes / Float.BYTES);
  }

  static Kernel load(CudaDevice device) {
    return LoadedKernels.get(device, "attention_lists", "list_tiles");
  }

  long wordsPerList() {
    return Math.ceilDiv(strips.mostTiles(), TILES_PER_WORD);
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
    struct.fields.putLong(words());
    struct
        .ints(strips.perHead(), heads, strips.width(), strips.tile())
        .flags(strips.areKeys(), strips.areKeys() && strips.family() instanceof HopperFamily);
    Kernel kernel = load(device);
    params.launch(kernel, Math.ceilDiv(words(), kernel.shape().queries()), struct);
  }

  private long words() {
    return batch * heads * strips.perHead() * wordsPerList();
  }
}
