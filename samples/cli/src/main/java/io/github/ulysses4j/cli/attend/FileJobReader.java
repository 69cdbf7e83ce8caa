package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Makes a job from a file's q, k, v and dout, or refuses tensors that do not fit together. */
final class FileJobReader {
  private final InputFile file;
  private final AttentionOptions flags;
  private final @Nullable Integer blockSize;
  private final Map<InputRole, Tensor> stored = new EnumMap<>(InputRole.class);
  private final List<String> maskNotices = new ArrayList<>();
  private final Tensor q;
  private final Tensor k;
  private final Tensor v;

  /** {@code flags} holds the command line's attention options; the file's tensors add to them. */
  FileJobReader(InputFile file, AttentionOptions flags, @Nullable Integer blockSize) {
    this.file = file;
    this.flags = flags;
    this.blockSize = blockSize;
    q = file.get(InputRole.Q);
    k = file.get(InputRole.K);
    v = file.get(InputRole.V);
    stored.putAll(Map.of(InputRole.Q, q, InputRole.K, k, InputRole.V, v));
    file.find(InputRole.DOUT).ifPresent(dout -> stored.put(InputRole.DOUT, dout));
  }

  /** Returns the job, which borrows the file's tensors. */
  AttentionJob read(FileLayout.Order order) {
    checkEachTensor();
    try {
      return readAs(order);
    } catch (Refusal e) {
      if (!fitsAs(order.other())) {
        throw e;
      }
      throw new Refusal(
          "%s The shapes would fit as %s: if that is their order, pass --layout %s.",
          e.getMessage(), layout(order.other()), Text.name(order.other()));
    }
  }

  /** Returns what the user should know about how the file was read. */
  List<String> notices(AttentionJob job, boolean orderWasGiven) {
    var notices = new ArrayList<String>();
    if (q.dtype() == DType.F64) {
      notices.add("The inputs are float64. They are computed, and the results written, in f32.");
    }
    int heads = job.shape().heads();
    if (!orderWasGiven && heads > Math.max(job.queries(), job.keys())) {
      notices.add(
          "Reading q as %s of %s. If it is %s, pass --layout bhsd."
              .formatted(
                  Text.count(job.queries(), "token"),
                  Text.count(heads, "head"),
                  layout(FileLayout.Order.BHSD)));
    }
    notices.addAll(maskNotices);
    file.ignored().ifPresent(notices::add);
    return notices;
  }

  private void checkEachTensor() {
    file.requireKnownMasks();
    stored.forEach(
        (role, tensor) -> {
          Refusal.require(
              tensor.dtype().isFloatingPoint(),
              "%s is %s, but it must be f32, bf16, f16 or f64. Save it as floating-point.",
              role,
              tensor);
          Refusal.require(
              tensor.axes() == 3 || tensor.axes() == 4,
              "%s is %s, but it must have 4 axes, [batch, seq, heads, dim], or 3 with no batch."
                  + " Reshape it.",
              role,
              tensor);
          Refusal.require(
              tensor.axes() == q.axes(),
              "q is %s and %s is %s, but they must have as many axes. Give all or none a batch axis.",
              q,
              role,
              tensor);
          Refusal.require(
              tensor.elementCount() > 0,
              "%s is %s, which is empty. Every axis needs a size of 1 or more.",
              role,
              tensor);
        });
    Refusal.require(
        q.dtype() == k.dtype() && q.dtype() == v.dtype(),
        "q is %s, k is %s and v is %s, but they must have one type. Convert them to the same one.",
        q.dtype(),
        k.dtype(),
        v.dtype());
  }

  private boolean fitsAs(FileLayout.Order order) {
    try {
      var _ = readAs(order);
      return true;
    } catch (Refusal _) {
      return false;
    }
  }

  private AttentionJob readAs(FileLayout.Order order) {
    FileLayout layout = layout(order);
    AttentionShape shape = shapeAs(layout);
    long queries = layout.toLibrary(q).size(1);
    long keys = layout.toLibrary(k).size(1);
    InputSource inputs =
        (role, start, into) -> {
          Tensor whole = layout.toLibrary(Objects.requireNonNull(stored.get(role)));
          into.copyFrom(whole.slice(1, start, into.size(1)));
        };
    Tensor dout = stored.get(InputRole.DOUT);
    if (dout != null) {
      long[] outShape = q.shape();
      outShape[q.axes() - 1] = shape.valueDim();
      Refusal.require(
          Arrays.equals(dout.shape(), outShape),
          "dout is %s, but it must have the output's shape, %s. Leave it out for a forward pass.",
          dout,
          Arrays.toString(outShape));
    }
    AttentionOptions options =
        new MaskTensors(file, shape, queries, keys, maskNotices)
            .addTo(
                new OptionTensors(file, shape, queries, keys).addTo(flags, blockSize),
                dout != null);
    Tensor dlse =
        file.find(InputRole.DLSE).map(each -> dlse(each, shape, queries, layout)).orElse(null);
    return new AttentionJob(
        shape, queries, keys, options, maskNames(), inputs, dout != null, dlse, layout);
  }

  /** Returns the gradient of the lse as {@code [batch, heads, queries]}. */
  private Tensor dlse(Tensor given, AttentionShape shape, long queries, FileLayout layout) {
    Refusal.require(
        stored.containsKey(InputRole.DOUT),
        "The input has a dlse, but there is no backward pass without a dout."
            + " Add a dout, of zeros if the loss depends only on lse, or remove dlse.");
    Tensor dlse = !layout.hasBatch() && given.axes() == 2 ? given.unsqueeze(0) : given;
    long[] lseShape = {shape.batch(), shape.heads(), queries};
    Refusal.require(
        dlse.dtype().isFloatingPoint() && Arrays.equals(dlse.shape(), lseShape),
        "dlse is %s, but it must be floating-point with the shape of lse, which in either layout is"
            + " [batch, heads, queries], here %s.",
        given,
        Arrays.toString(lseShape));
    return dlse.dtype() == DType.F32 ? dlse : file.convert(dlse, DType.F32);
  }

  private List<String> maskNames() {
    return Stream.of(
            InputRole.CU_SEQLENS,
            InputRole.CU_SEQLENS_K,
            InputRole.ATTENTION_MASK,
            InputRole.KEY_PADDING_MASK,
            InputRole.KEY_RANGES,
            InputRole.ATTN_MASK)
        .filter(role -> file.find(role).isPresent())
        .map(
            role ->
                switch (role) {
                  case CU_SEQLENS, CU_SEQLENS_K -> "packed documents";
                  default -> role.toString();
                })
        .distinct()
        .toList();
  }

  private AttentionShape shapeAs(FileLayout layout) {
    // Each is [batch, seq, heads, dim].
    long[] qs = layout.toLibrary(q).shape();
    long[] ks = layout.toLibrary(k).shape();
    long[] vs = layout.toLibrary(v).shape();
    String read = "q is %s, k is %s and v is %s, read as %s".formatted(q, k, v, layout);
    String broken = "%s, but %s.";
    Refusal.require(
        qs[0] == ks[0] && qs[0] == vs[0], broken, read, "they must have the same batch size");
    Refusal.require(qs[3] == ks[3], broken, read, "q and k must have the same dim");
    Refusal.require(
        ks[1] == vs[1] && ks[2] == vs[2], broken, read, "k and v must have the same seq and heads");
    Refusal.require(
        qs[2] % ks[2] == 0,
        broken,
        read,
        "the %d KV heads must divide the %d query heads".formatted(ks[2], qs[2]));
    Refusal.require(
        Math.max(qs[2], Math.max(qs[3], vs[3])) <= Integer.MAX_VALUE,
        broken,
        read,
        "heads and dim must be below 2^31");
    DType dtype = q.dtype() == DType.F64 ? DType.F32 : q.dtype();
    return Refusal.blaming(
        read,
        () ->
            AttentionShape.of(dtype, qs[0], (int) qs[2], (int) qs[3])
                .withKvHeads((int) ks[2])
                .withValueDim((int) vs[3]));
  }

  private FileLayout layout(FileLayout.Order order) {
    return new FileLayout(order, q.axes() == 4);
  }
}
