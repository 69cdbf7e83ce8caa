package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.Tensor;

/**
 * How one launch cuts a call into strips, as strip.cuh numbers them. A strip is keys in {@link
 * Pass#BACKWARD}, and queries in the other passes.
 *
 * @param segments the segments of a batch row, or 0 if the band is the only mask
 */
record Strips(AttentionCall call, KernelFamily family, Pass pass, int segments, Runs runs) {
  boolean areKeys() {
    return pass == Pass.BACKWARD;
  }

  /** Returns the most tokens of a strip. */
  int width() {
    return areKeys() ? family.shape(pass).keys() : family.shape(pass).queries();
  }

  /** Returns how many tokens of the other side a block processes at a time. */
  int tile() {
    return areKeys() ? family.shape(pass).queries() : family.shape(pass).keys();
  }

  /** Returns the strips of one head, counting a strip once for each run. Some may be empty. */
  long perHead() {
    long tokens = own().size(1);
    long perRun = segments == 0 ? Math.ceilDiv(tokens, width()) : tokens / width() + segments;
    return perRun * runs.count();
  }

  /** Returns the most tiles of a strip. The first need not start with the strip's range. */
  long mostTiles() {
    Tensor other = areKeys() ? call.q() : call.k();
    Band band = Band.narrowestOf(call);
    long seen = Math.min(other.size(1), band.highest() - band.lowest() + width());
    return Math.ceilDiv(Math.min(seen, runs.length()), tile()) + 1;
  }

  private Tensor own() {
    return areKeys() ? call.k() : call.q();
  }
}
