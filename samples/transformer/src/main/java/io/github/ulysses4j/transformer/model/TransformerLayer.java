package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One pass through a decoder layer: attention and then the MLP, forward and then perhaps backward.
 * Both directions work in place on the residual stream, {@code [tokens, hidden]}.
 *
 * <p>Each half either keeps its intermediate tensors or recomputes them. Each of the four cases is
 * one method, which runs the forward step and returns the matching backward step. Offload is left
 * to {@link SavedActivations}. Whoever makes a layer closes it.
 */
final class TransformerLayer implements AutoCloseable {
  /**
   * The inputs of the backward steps. The weights are gathered anew, so they are not the forward
   * pass's tensors.
   *
   * @param dout the gradient of attention's output, which the MLP's step writes
   */
  private record Backward(
      Tensor dx, Tensor dout, SavedActivations saved, LayerWeights w, LayerWeights dw) {}

  private final ModelContext context;
  private final LocalTokens local;
  private final QkvProjection projection;
  private final Mlp mlp;
  private final AttentionOptions options;
  private final SavedActivations saved;
  private final TensorArena arena;
  private final Deque<Consumer<Backward>> backwardSteps = new ArrayDeque<>();
  private final List<AttentionPass> openPasses = new ArrayList<>();

  TransformerLayer(
      ModelContext context,
      QkvProjection projection,
      AttentionOptions options,
      SavedActivations saved) {
    this.context = context;
    this.local = projection.local();
    this.projection = projection;
    this.mlp = new Mlp(projection.kernels(), projection.norm());
    this.options = options;
    this.saved = saved;
    this.arena = TensorArena.on(context.device());
  }

  /** Turns the layer's input into its output. */
  void forward(Tensor x, LayerWeights w) {
    PassOptions pass = context.passOptions();
    saved.input().copyFrom(x);
    try (var scratch = TensorArena.on(context.device())) {
      AttentionOutput output = saved.attentionOutput(scratch); // [batch, seq / ranks, heads, dim]
      backwardSteps.push(
          pass.recompute() ? attendAndDrop(x, w, output) : attendAndKeep(x, w, output));
      saved.store(output);
      Tensor out = rowsOf(output.out()); // [tokens, heads * dim]
      backwardSteps.push(
          pass.keepsMlp(local.tokens()) ? mlpAndKeep(x, out, w) : mlpAndDrop(x, out, w));
    }
  }

  /** Turns the gradient of the layer's output into that of its input, and adds to {@code dw}. */
  void backward(Tensor dx, LayerWeights w, LayerWeights dw) {
    SavedActivations onDevice = saved.onDevice(arena);
    var inputs = new Backward(dx, allocateLike(onDevice.out()), onDevice, w, dw);
    backwardSteps.forEach(step -> step.accept(inputs)); // the MLP, and then attention
  }

  /** Keeps q, k and v, and whatever the strategy has exchanged. */
  private Consumer<Backward> attendAndKeep(Tensor x, LayerWeights w, AttentionOutput output) {
    QkvProjection.Result projected = projection.forward(x, w, arena);
    QkvProjection.Heads in = projection.split(projected.qkv());
    AttentionPass pass =
        context.attention().forward(in.q(), in.k(), in.v(), context.layout(), options, output);
    openPasses.add(pass);
    return b -> {
      Tensor dqkv = allocateLike(projected.qkv());
      pass.backward(b.dout(), gradientsIn(dqkv));
      pass.close();
      projectionBackward(b, projected, dqkv);
    };
  }

  /** The backward step projects q, k and v again, but uses attention's saved output. */
  private Consumer<Backward> attendAndDrop(Tensor x, LayerWeights w, AttentionOutput output) {
    SequenceParallelAttention attention = context.attention();
    TokenLayout layout = context.layout();
    try (var scratch = TensorArena.on(context.device())) {
      QkvProjection.Heads in = projection.split(projection.forward(x, w, scratch).qkv());
      attention.forwardOnly(in.q(), in.k(), in.v(), layout, options, output);
    }
    return b -> {
      QkvProjection.Result projected = projection.forward(b.saved().input(), b.w(), arena);
      QkvProjection.Heads in = projection.split(projected.qkv());
      Tensor dqkv = allocateLike(projected.qkv());
      Gradients into = gradientsIn(dqkv);
      attention.backward(
          in.q(),
          in.k(),
          in.v(),
          b.saved().out(),
          b.saved().lse(),
          b.dout(),
          layout,
          options,
          into);
      projectionBackward(b, projected, dqkv);
    };
  }

  /** Keeps the MLP's input, gate and up. All of the rank's tokens are one tile here. */
  private Consumer<Backward> mlpAndKeep(Tensor x, Tensor out, LayerWeights w) {
    Tensor input = local.allocate(arena, x.size(1)); // [tokens, hidden]
    Tensor gateUp = local.allocate(arena, w.gateUp().outputs()); // [tokens, 2 * inner]
    local.forEachTile(
        tile -> {
          input.copyFrom(w.output().addTo(x, out));
          mlp.forward(tile, x, gateUp, w);
        });
    return b -> {
      local.forEachTile(tile -> mlpBackward(b, tile, input, gateUp));
      arena.release(input);
      arena.release(gateUp);
    };
  }

  /** The backward step recomputes the MLP's input, gate and up, a tile at a time. */
  private Consumer<Backward> mlpAndDrop(Tensor x, Tensor out, LayerWeights w) {
    local.forEachTile(tile -> mlp.forward(tile, w.output().addTo(tile.of(x), tile.of(out)), w));
    return b ->
        local.forEachTile(
            tile -> {
              Tensor input = tile.arena().copyOf(tile.of(b.saved().input()));
              b.w().output().addTo(input, tile.of(rowsOf(b.saved().out())));
              mlpBackward(b, tile, input, null);
            });
  }

  /** Goes back through the MLP and attention's output projection, and writes the tile's dout. */
  private void mlpBackward(Backward b, TokenTile tile, Tensor input, @Nullable Tensor gateUp) {
    Tensor dx = tile.of(b.dx());
    mlp.backward(tile, dx, input, gateUp, b.w(), b.dw());
    b.dw().output().accumulate(dx, tile.of(rowsOf(b.saved().out())));
    b.w().output().backward(tile.of(rowsOf(b.dout())), dx);
  }

  private void projectionBackward(Backward b, QkvProjection.Result projected, Tensor dqkv) {
    arena.release(projected.qkv());
    arena.release(b.dout());
    projection.backward(b.dx(), dqkv, b.saved().input(), projected.raw(), b.w(), b.dw());
  }

  private Gradients gradientsIn(Tensor dqkv) {
    QkvProjection.Heads d = projection.split(dqkv);
    return Gradients.of(d.q(), d.k(), d.v());
  }

  /** Views {@code [batch, seq / ranks, heads, dim]} as {@code [tokens, heads * dim]}. */
  private Tensor rowsOf(Tensor heads) {
    return heads.reshape(local.tokens(), context.config().queryWidth());
  }

  private Tensor allocateLike(Tensor model) {
    return arena.allocate(model.dtype(), model.shape());
  }

  @Override
  public void close() {
    openPasses.forEach(AttentionPass::close);
    arena.close();
  }
}
