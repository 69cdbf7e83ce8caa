package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.memory.DType;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The sizes and the type of random tensors. Each is null unless the user gave it. */
public final class ShapeOptions {
  /** Where the help lists these options. */
  private static final int ORDER = 50;

  @Option(
      names = "--batch",
      order = ORDER,
      paramLabel = "N",
      converter = Converters.Count.class,
      description = "Random tensors: batch rows (default: 1).")
  private @Nullable Long batch;

  @Option(
      names = "--seq",
      order = ORDER + 1,
      paramLabel = "N",
      converter = Converters.Count.class,
      description = "Random tensors: tokens in all (default: 16K).")
  private @Nullable Long seq;

  @Option(
      names = "--heads",
      order = ORDER + 2,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Random tensors: query heads (default: 8).")
  private @Nullable Integer heads;

  @Option(
      names = "--kv-heads",
      order = ORDER + 3,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Random tensors: KV heads (default: --heads).")
  private @Nullable Integer kvHeads;

  @Option(
      names = "--dim",
      order = ORDER + 4,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Random tensors: the size of a head (default: 64).")
  private @Nullable Integer dim;

  @Option(
      names = "--dtype",
      order = ORDER + 5,
      paramLabel = "TYPE",
      converter = Types.class,
      completionCandidates = Types.class,
      description = "Random tensors: ${COMPLETION-CANDIDATES} (default: bf16 on a GPU, else f32).")
  private @Nullable DType dtype;

  /** Returns the names of the options that the user gave. */
  List<String> given() {
    List<String> names = List.of("--batch", "--seq", "--heads", "--kv-heads", "--dim", "--dtype");
    List<@Nullable Object> values = Arrays.asList(batch, seq, heads, kvHeads, dim, dtype);
    return IntStream.range(0, names.size())
        .filter(i -> values.get(i) != null)
        .mapToObj(names::get)
        .toList();
  }

  long seq() {
    return Objects.requireNonNullElse(seq, 16L << 10);
  }

  /** Returns the type to compute in unless told otherwise. A GPU's tensor cores take no f32. */
  public static DType defaultType(boolean onGpu) {
    return onGpu ? DType.BF16 : DType.F32;
  }

  public AttentionShape shape(boolean onGpu) {
    int queryHeads = Objects.requireNonNullElse(heads, 8);
    int keyHeads = Objects.requireNonNullElse(kvHeads, queryHeads);
    BadInputException.require(
        queryHeads % keyHeads == 0,
        "--kv-heads is %d, but it must divide the %d query heads. Change it or --heads.",
        keyHeads,
        queryHeads);
    try {
      return AttentionShape.of(
              Objects.requireNonNullElse(dtype, defaultType(onGpu)),
              Objects.requireNonNullElse(batch, 1L),
              queryHeads,
              Objects.requireNonNullElse(dim, 64))
          .withKvHeads(keyHeads);
    } catch (IllegalArgumentException e) {
      // Only the dim is left to refuse, and the library's advice about axes suits only tensors.
      throw new BadInputException(
          "--dim: " + String.valueOf(e.getMessage()).replaceFirst(" Check the order.*", ""));
    }
  }

  public static final class Types extends Converters.Choice<DType> {
    Types() {
      super(List.of(DType.F32, DType.BF16, DType.F16));
    }

    /** Also takes PyTorch's spellings, such as bfloat16 and fp32. */
    @Override
    public DType convert(String text) {
      return super.convert(text.replaceFirst("(?i)^(b?)(?:float|fp)(16|32)$", "$1f$2"));
    }
  }
}
