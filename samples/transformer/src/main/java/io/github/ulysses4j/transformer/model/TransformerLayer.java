package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One pass through a decoder layer, forward and then perhaps backward. Both work in place on the
 * residual stream, {@code [tokens, hidden]}. Whoever makes it closes it.
 */
final class TransformerLayer implements AutoCloseable {
  private final ModelContext setup;
  private final QkvProjection projection;
  private final Mlp mlp;
  private final AttentionOptions options;
  private final SavedActivations saved;
  private final boolean offloaded;
  private final TensorArena arena;

  /**
   * What the forward pass kept beside the saved activations. The backward pass recomputes the rest.
   */
  private @Nullable KeptAttention keptAttention;

  private @Nullable KeptMlp keptMlp;

  private record KeptAttention(QkvProjection.Result projected, AttentionPass pass) {}

  private record KeptMlp(Tensor input, Tensor gateUp) {}

  TransformerLayer(
      ModelContext setup,
      QkvProjection projection,
      AttentionOptions options,
      SavedActivations saved,
      boolean offloaded) {
    this.setup = setup;
    this.projection = projection;
    this.mlp = new Mlp(projection.kernels(), projection.norm());
    this.options = options;
    this.saved = saved;
    this.offloaded = offloaded;
    this.arena = TensorArena.on(setup.device());
  }

  /** Turns the layer's input into its output. */
  void forward(Tensor x, LayerWeights w) {
    saved.input().copyFrom(x);
    try (var scratch = TensorArena.on(setup.device())) {
      Tensor out = rowsOf(attend(x, w, scratch));
      KeptMlp kept =
          setup.passOptions().keepsMlp(setup.tokens())
              ? new KeptMlp(
                  setup.shard().allocate(arena, x.size(1)),
                  setup.shard().allocate(arena, w.gateUp().outputs()))
              : null;
      keptMlp = kept;
      setup
          .shard()
          .forEachTile(
              tile -> {
                Tensor h = w.output().addTo(tile.of(x), tile.of(out));
                if (kept == null) {
                  mlp.forward(tile, h, tile.allocate(h.dtype(), w.gateUp().outputs()), w);
                } else {
                  kept.input().copyFrom(h);
                  mlp.forward(tile, h, kept.gateUp(), w);
                }
              });
    }
  }

  /** Fills the rest of the saved activations, and returns the attention's output on the device. */
  private Tensor attend(Tensor x, LayerWeights w, TensorArena scratch) {
    AttentionOutput output =
        offloaded
            ? AttentionOutput.of(like(saved.out(), scratch), like(saved.lse(), scratch))
            : AttentionOutput.of(saved.out(), saved.lse());
    SequenceParallelAttention attention = setup.attention();
    try (var brief = TensorArena.on(setup.device())) {
      boolean keeps = !setup.passOptions().recompute();
      QkvProjection.Result projected = projection.forward(x, w, keeps ? arena : brief);
      List<Tensor> qkv = projection.split(projected.qkv());
      if (keeps) {
        AttentionPass pass =
            attention.forward(qkv.get(0), qkv.get(1), qkv.get(2), setup.layout(), options, output);
        keptAttention = new KeptAttention(projected, pass);
      } else {
        attention.forwardOnly(qkv.get(0), qkv.get(1), qkv.get(2), setup.layout(), options, output);
      }
    }
    if (offloaded) {
      saved.out().copyFrom(output.out());
      saved.lse().copyFrom(output.lse());
    }
    return output.out();
  }

  /** Turns the gradient of the layer's output into that of its input, and adds to {@code dw}. */
  void backward(Tensor dx, LayerWeights w, LayerWeights dw) {
    SavedActivations here = offloaded ? saved.copyTo(arena) : saved;
    Tensor dout = like(here.out(), arena);
    KeptMlp kept = keptMlp;
    setup
        .shard()
        .forEachTile(
            tile -> {
              Tensor out = tile.of(rowsOf(here.out()));
              if (kept == null) {
                Tensor h = w.output().addTo(tile.arena().copyOf(tile.of(here.input())), out);
                mlp.backward(tile, tile.of(dx), h, null, w, dw);
              } else {
                mlp.backward(tile, tile.of(dx), kept.input(), kept.gateUp(), w, dw);
              }
              dw.output().accumulate(tile.of(dx), out);
              w.output().backward(tile.of(rowsOf(dout)), tile.of(dx));
            });
    if (kept != null) {
      arena.release(kept.input());
      arena.release(kept.gateUp());
    }

    QkvProjection.Result projected =
        keptAttention != null
            ? keptAttention.projected()
            : projection.forward(here.input(), w, arena);
    Tensor dqkv = attendBackward(projected.qkv(), here, dout);
    arena.release(projected.qkv());
    arena.release(dout);
    projection.backward(dx, dqkv, here.input(), projected.raw(), w, dw);
  }

  private Tensor attendBackward(Tensor packed, SavedActivations here, Tensor dout) {
    Tensor dqkv = like(packed, arena);
    List<Tensor> d = projection.split(dqkv);
    var into = Gradients.of(d.get(0), d.get(1), d.get(2));
    if (keptAttention != null) {
      try (AttentionPass pass = keptAttention.pass()) {
        pass.backward(dout, into);
      }
    } else {
      List<Tensor> qkv = projection.split(packed);
      setup
          .attention()
          .backward(
              qkv.get(0),
              qkv.get(1),
              qkv.get(2),
              here.out(),
              here.lse(),
              dout,
              setup.layout(),
              options,
              into);
    }
    return dqkv;
  }

  /** Views {@code [batch, length, heads, dim]} as {@code [tokens, heads · dim]}. */
  private Tensor rowsOf(Tensor heads) {
    return heads.reshape(setup.tokens(), setup.config().queryWidth());
  }

  private static Tensor like(Tensor model, TensorArena arena) {
    return arena.allocate(model.dtype(), model.shape());
  }

  @Override
  public void close() {
    if (keptAttention != null) {
      keptAttention.pass().close();
    }
    arena.close();
  }
}
