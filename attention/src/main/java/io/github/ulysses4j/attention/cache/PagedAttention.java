package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.cpu.CpuPageKernel;
import io.github.ulysses4j.attention.cuda.CudaPageKernel;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageIndex;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's attention over a fixed list of pages. A few queries go to the flash-decoding kernel,
 * which reads the pages in place. More queries, as in a prefill, go to FlashAttention: runs of
 * pages are copied into one buffer, and the runs' results are merged.
 */
public final class PagedAttention implements AutoCloseable {
  /**
   * A run has up to this many keys, or as many as there are queries. Its merge then costs little.
   */
  static final int RUN_TOKENS = 4096;

  private final Device device;
  private final LocalAttention flash;
  private final PageKernel kernel;
  private final PageShape shape;
  private final List<Page> pages;

  /** The pages that the decode kernel cannot read, such as those in a GPU's host memory. */
  private final List<Page> needCopying;

  /** The most queries that go to the decode kernel, or 0 if it can read no page. */
  private final int mostDecoded;

  private PageKernel.@Nullable Decoder decoder;

  /** Takes pages that are in order and not empty. */
  public PagedAttention(Device device, LocalAttention flash, PageShape shape, List<Page> pages) {
    this.device = device;
    this.flash = flash;
    this.kernel = kernelOf(device);
    this.shape = shape;
    this.pages = pages;
    needCopying = pages.stream().filter(page -> !kernel.reads(page)).toList();
    mostDecoded = needCopying.size() < pages.size() ? kernel.mostQueries(pages) : 0;
  }

  public static PageKernel kernelOf(Device device) {
    return device instanceof CudaDevice gpu ? new CudaPageKernel(gpu) : new CpuPageKernel(device);
  }

  /**
   * Writes every row of a result, with the options' sinks if there are any. The queries are the
   * last of {@code length} tokens. The output is f32 or of the queries' type.
   */
  public void forward(Queries queries, long length, ForwardResult into) {
    if (into.lse().elementCount() == 0) {
      return;
    }
    if (decodes(queries) && needCopying.isEmpty()) {
      decoder().forward(queries, into.asOutput());
    } else if (into.out().dtype() == DType.F32) {
      mergeParts(queries, length, into);
    } else {
      try (var scratch = TensorArena.on(device)) {
        Tensor sum = scratch.allocate(DType.F32, into.out().shape());
        mergeParts(queries, length, new ForwardResult(sum, into.lse()));
        into.out().copyFrom(sum);
      }
    }
  }

  private boolean decodes(Queries queries) {
    return queries.q().size(1) <= mostDecoded;
  }

  /** Merges the results of the decode kernel, of each run and of the sinks into an f32 result. */
  private void mergeParts(Queries given, long length, ForwardResult into) {
    var queries = given.withoutSinks();
    var sum = new MergedResult(into, flash);
    boolean decodes = decodes(queries);
    if (decodes) {
      sum.overwrite(part -> decoder().forward(queries, part));
    }
    for (Run run : runsOf(decodes ? needCopying : pages, queries)) {
      add(sum, queries, length, run);
    }
    if (given.options().sinks().isPresent() || sum.isEmpty()) {
      try (var scratch = TensorArena.on(device)) {
        Page none = shape.unquantized().allocate(scratch, 0);
        sum.add(0, callOn(given, given.q(), none, given.options()));
      }
    }
  }

  private PageKernel.Decoder decoder() {
    if (decoder == null) {
      decoder = kernel.over(new PageIndex(pages.stream().filter(kernel::reads).toList()));
    }
    return decoder;
  }

  /**
   * The pages of one kernel call. They are adjacent, or no mask but padding and no bias depends on
   * their positions.
   */
  private static final class Run {
    final List<Page> pages = new ArrayList<>();
    long tokens;
    boolean adjacent = true;
    boolean unmasked = true;
  }

  private static List<Run> runsOf(List<Page> pages, Queries queries) {
    Band band = queries.visible().band();
    long count = queries.q().size(1);
    Positions seen = queries.visible().keys();
    long start = seen.start();
    long end = seen.end();
    var runs = new ArrayList<Run>();
    for (Page whole : pages) {
      if (whole.end() <= start || whole.start() >= end) {
        continue;
      }
      Page page = whole.within(start, end);
      boolean unmasked =
          !queries.options().hasAlibi()
              && page.start() >= band.start(count - 1)
              && page.end() <= band.end(1);
      Run run = runs.isEmpty() ? null : runs.getLast();
      boolean adjacent = run != null && run.adjacent && run.pages.getLast().end() == page.start();
      if (run == null
          || !(adjacent || (run.unmasked && unmasked))
          || run.tokens + page.tokens() > Math.max(RUN_TOKENS, count)) {
        run = new Run();
        runs.add(run);
        adjacent = true;
      }
      run.pages.add(page);
      run.tokens += page.tokens();
      run.adjacent = adjacent;
      run.unmasked &= unmasked;
    }
    return runs;
  }

  private void add(MergedResult sum, Queries queries, long length, Run run) {
    long count = queries.q().size(1);
    AttentionOptions options = queries.options();
    try (var scratch = TensorArena.on(device)) {
      Page keys = gather(run, queries.visible(), Math.max(RUN_TOKENS, count), scratch);
      if (run.adjacent) {
        Band fromKeys = queries.visible().band().reversed();
        long first = Math.clamp(fromKeys.start(keys.start()), 0, count);
        long seeing = Math.clamp(fromKeys.end(keys.end()), first, count) - first;
        AttentionCall call =
            callOn(queries, queries.q().slice(1, first, seeing), keys, options)
                .withQueries(first, count)
                .withKeys(keys.start(), length);
        sum.add(first, call);
      } else {
        AttentionOptions everyKey =
            AttentionOptions.full()
                .withScale(options.scale(shape.shape().dim()))
                .withSoftcap(options.softcap());
        sum.add(0, callOn(queries, queries.q(), keys, withPaddingOf(run, queries, everyKey)));
      }
    }
  }

  /** Adds the padding of a run that is not adjacent. A cache has padding only at the start. */
  private static AttentionOptions withPaddingOf(
      Run run, Queries queries, AttentionOptions options) {
    RowSegments visible = queries.visible();
    var index = new PageIndex(run.pages);
    long[] ofQueries = new long[visible.segments().size()];
    long[] ofKeys = new long[ofQueries.length];
    Arrays.setAll(ofQueries, row -> visible.row(row).queryStart());
    Arrays.setAll(
        ofKeys,
        row -> index.countBefore(Math.min(visible.firstKey(row), run.pages.getLast().end())));
    return LongStream.concat(LongStream.of(ofQueries), LongStream.of(ofKeys)).allMatch(n -> n == 0)
        ? options
        : options.withPadding(Padding.leading(ofQueries), Padding.leading(ofKeys));
  }

  private AttentionCall callOn(Queries all, Tensor q, Page keys, AttentionOptions options) {
    return AttentionCall.of(q, keys.k(), keys.v(), options)
        .withHeads(all.firstHead(), shape.shape().heads(), shape.shape().kvHeads());
  }

  /**
   * Returns a run as one floating-point page on the device. Its buffer is rounded up to a power of
   * two, so that the pool can reuse it.
   */
  private Page gather(Run run, RowSegments visible, long usualTokens, TensorArena scratch) {
    Page first = run.pages.getFirst();
    if (run.pages.size() == 1 && !shape.int8() && first.k().device() == device) {
      return first;
    }
    long room = Math.max(run.tokens, Math.min(usualTokens, Long.highestOneBit(2 * run.tokens - 1)));
    Page all = shape.unquantized().allocate(scratch, room).part(0, run.tokens, first.start());
    var parts = new ArrayList<Page>();
    long filled = 0;
    for (Page page : run.pages) {
      parts.add(all.part(filled, page.tokens(), page.start()));
      filled += page.tokens();
    }
    if (shape.int8()) {
      new Int8Pages(device, shape, visible::firstKey).read(parts, run.pages);
    } else {
      device.copyAll(tensorsOf(parts), tensorsOf(run.pages));
    }
    return all;
  }

  private static List<Tensor> tensorsOf(List<Page> pages) {
    return pages.stream().flatMap(page -> page.tensors().stream()).toList();
  }

  @Override
  public void close() {
    if (decoder != null) {
      decoder.close();
    }
  }
}
