package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.U8;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.IntSupplier;

/**
 * Runs a case on a decode kernel, and checks its result against the reference.
 *
 * @param int8 whether the pages hold random int8 codes, whose values replace the case's K and V
 * @param latent whether the pages' values are views of their keys, which replace the case's V
 * @param pageTokens gives the length of each page in turn
 */
record DecodeRun(
    CaseInputs inputs,
    boolean int8,
    boolean latent,
    StridePattern strides,
    IntSupplier pageTokens) {
  DecodeRun(CaseInputs inputs, boolean int8, StridePattern strides, IntSupplier pageTokens) {
    this(inputs, int8, false, strides, pageTokens);
  }

  /** Returns the emulator's counter, or 0 on a real GPU. */
  static long count(String counter) {
    return Emulator.isActive() ? Emulator.counter(counter) : 0;
  }

  static CaseResults read(AttentionCase spec, AttentionOutput output) {
    var results = new CaseResults(spec);
    System.arraycopy(CaseResults.read(output.out()), 0, results.out, 0, results.out.length);
    System.arraycopy(CaseResults.read(output.lse()), 0, results.lse, 0, results.lse.length);
    return results;
  }

  void check(CudaDevice gpu) {
    AttentionCase spec = inputs.spec;
    try (var arena = TensorArena.on(gpu)) {
      var tensors = CaseTensors.of(inputs, strides, arena);
      AttentionOutput output = tensors.newOutput(spec.dtype, strides, arena);
      int group = spec.heads / spec.kvHeads;
      try (var decoder = new CudaDecoder(gpu, new PageIndex(pages(tensors, arena)))) {
        var visible = RowSegments.ofLast(tensors.options(), spec.queries, spec.keys);
        decoder.forward(new Queries(tensors.q(), tensors.options(), 0, group, visible), output);
      }
      new ExpectedResults(latent ? inputs.valuesFromKeys() : inputs)
          .checkForward(
              read(spec, output), (int8 ? "int8, " : "") + (latent ? "latent, " : "") + strides);
    }
  }

  private List<Page> pages(CaseTensors tensors, TensorArena arena) {
    var whole = new Page(tensors.k(), tensors.v(), 0);
    var random = new Random(inputs.spec.seed);
    var pages = new ArrayList<Page>();
    for (long start = 0; start < whole.end(); start = pages.getLast().end()) {
      Page page = whole.within(start, start + pageTokens.getAsInt());
      Page stored = int8 ? int8Page((int) start, (int) page.tokens(), random, arena) : page;
      Page ofKeys =
          latent
              ? Page.latent(stored.k(), inputs.spec.valueDim, stored.scales(), stored.grids())
              : stored;
      pages.add(ofKeys.part(0, page.tokens(), start));
    }
    return pages;
  }

  /**
   * With 16-bit queries the grids are coarse enough that every value is exact in bf16, as the
   * reference needs.
   */
  private Page int8Page(int start, int tokens, Random random, TensorArena arena) {
    AttentionCase spec = inputs.spec;
    boolean fine = spec.dtype == F32;
    int channels = spec.dim + spec.valueDim;
    long[] scalesShape = {2, spec.batch, spec.kvHeads, tokens};
    long[] gridsShape = {spec.batch, 2, spec.kvHeads, channels};
    float[] scales = new float[CaseInputs.count(scalesShape)];
    for (int i = 0; i < scales.length; i++) {
      scales[i] = fine ? random.nextInt(64, 256) / 128f : Math.scalb(1f, random.nextInt(-1, 2));
    }
    float[] grids = new float[CaseInputs.count(gridsShape)];
    int stepsOffset = spec.kvHeads * channels;
    for (int i = 0; i < grids.length; i++) {
      if (i / stepsOffset % 2 == 0) {
        float step =
            fine ? random.nextFloat(0.005f, 0.02f) : Math.scalb(1f, random.nextInt(-8, -5));
        grids[i] = step * random.nextInt(-100, 101);
        grids[i + stepsOffset] = step;
      }
    }
    var sides = new ArrayList<Tensor>();
    for (int side = 0; side < 2; side++) {
      int dim = side == 0 ? spec.dim : spec.valueDim;
      float[] values = side == 0 ? inputs.k : inputs.v;
      byte[] codes = new byte[spec.batch * tokens * spec.kvHeads * dim];
      for (int i = 0; i < codes.length; i++) {
        int head = i / dim % spec.kvHeads;
        int token = i / dim / spec.kvHeads % tokens;
        int row = i / dim / spec.kvHeads / tokens;
        int center = 2 * row * stepsOffset + head * channels + side * spec.dim + i % dim;
        double scale = scales[((side * spec.batch + row) * spec.kvHeads + head) * tokens + token];
        codes[i] = (byte) random.nextInt(-127, 128);
        values[((row * spec.keys + start + token) * spec.kvHeads + head) * dim + i % dim] =
            (float) (scale * (grids[center] + (double) grids[center + stepsOffset] * codes[i]));
      }
      MemorySegment bytes = MemorySegment.ofArray(codes);
      sides.add(arena.copyOf(Tensor.wrap(bytes, U8, spec.batch, tokens, spec.kvHeads, dim)));
    }
    return new Page(
        sides.getFirst(),
        sides.getLast(),
        arena.allocate(BF16, scalesShape).copyFrom(Tensor.wrap(scales, scalesShape)),
        arena.copyOf(Tensor.wrap(grids, gridsShape)),
        start,
        false);
  }
}
