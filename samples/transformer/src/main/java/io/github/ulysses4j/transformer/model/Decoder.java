package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.kernels.Kernels;
import java.util.Arrays;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * The model's forward pass for inference, over a KV cache. Every rank makes the same calls with the
 * whole chunk of tokens, and computes its own contiguous shard. A single decoded token is therefore
 * computed on rank 0 alone, except in attention. The weights and caches are borrowed.
 */
public final class Decoder implements AutoCloseable {
  private static final float[] NO_VALUES = {};

  private final Communicator world;
  private final ModelConfig config;
  private final PassOptions passOptions;
  private final ResidentWeights weights;
  private final LayerCaches caches;
  private final Kernels kernels;
  private final RmsNorm norm;
  private final TensorArena arena;
  private final Tensor ropeFrequencies;

  /** Call it while no collective is in flight. */
  public Decoder(
      Communicator world,
      ModelConfig config,
      PassOptions passOptions,
      ResidentWeights weights,
      LayerCaches caches) {
    this.world = world;
    this.config = config;
    this.passOptions = passOptions;
    this.weights = weights;
    this.caches = caches;
    kernels = Kernels.on(world.device());
    norm = new RmsNorm(kernels, config.eps());
    arena = TensorArena.on(world.device());
    ropeFrequencies = arena.copyOf(config.rotary().ropeFrequencies());
  }

  /**
   * Returns a bound on the pool memory of one pass, without the weights and the caches.
   *
   * @param tokens the rank's shard of a chunk
   * @param scores whether the pass is for {@link #losses}
   */
  public static double activationBytes(
      ModelConfig config, PassOptions passOptions, long tokens, boolean scores) {
    long bytes = tokens * passOptions.dtype().byteSize();
    long logits = scores ? Math.min(tokens, passOptions.lossTile(config, false)) : 1;
    return LongStream.of(
            bytes * config.hidden(),
            bytes * config.hidden(),
            bytes * config.qkvWidth(),
            config.has(ModelConfig.Feature.QK_NORM) ? bytes * config.qkvWidth() : 0,
            bytes * config.queryWidth(),
            bytes * config.inner() * 2,
            bytes * config.inner(),
            tokens * (config.heads() + 4L) * Float.BYTES,
            logits * config.vocabulary() * Float.BYTES,
            (long) config.dim() * Long.BYTES)
        .mapToDouble(size -> (double) MemoryPool.blockSize(size))
        .sum();
  }

  /** Adds tokens to the caches. The last layer needs only their keys and values. */
  public void append(int[] ids) {
    var _ = pass(ids, false, (_, _) -> NO_VALUES);
  }

  /** Adds one token, and returns on rank 0 the logits of the next. */
  public float[] next(int id) {
    return pass(
        new int[] {id},
        true,
        (x, part) -> {
          if (part.length() == 0) {
            return NO_VALUES;
          }
          try (var scratch = TensorArena.on(world.device())) {
            return logits(new TokenTile(0, 1, scratch), x).toFloatArray();
          }
        });
  }

  /** Adds tokens, and returns the loss of each target in this rank's shard. */
  public float[] losses(int[] ids, int[] targets) {
    return pass(
        ids,
        true,
        (x, part) -> {
          try (var scratch = TensorArena.on(world.device())) {
            Tensor mine = LocalTokens.upload(within(targets, part), scratch);
            Tensor losses = scratch.allocate(DType.F32, part.length());
            TokenTile.forEach(
                world.device(),
                part.length(),
                passOptions.lossTile(config, false),
                tile -> {
                  Tensor logits = logits(tile, x);
                  kernels.crossEntropy(tile.of(losses), logits, logits, tile.of(mine));
                });
            return losses.toFloatArray();
          }
        });
  }

  private Tensor logits(TokenTile tile, Tensor x) {
    Tensor normed = norm.forward(tile, tile.of(x), weights.finalNorm());
    return weights.logits().forward(tile.allocate(DType.F32, config.vocabulary()), normed);
  }

  private float[] pass(
      int[] ids, boolean hasOutput, BiFunction<Tensor, TokenLayout.Chunk, float[]> head) {
    var layout = TokenLayout.contiguous(ids.length, world.size());
    TokenLayout.Chunk part = layout.chunks(world.rank()).getFirst();
    var local = new LocalTokens(config, passOptions, world.device(), 1, part.length());
    int first = Math.toIntExact(caches.length() + part.start());
    try (var scratch = TensorArena.on(world.device())) {
      Tensor positions =
          LocalTokens.upload(
              IntStream.range(first, first + (int) part.length()).toArray(), scratch);
      var projection = new QkvProjection(local, kernels, norm, positions, ropeFrequencies);
      Tensor x = local.allocate(scratch, config.hidden()); // [tokens, hidden]
      if (part.length() > 0) {
        kernels.embed(x, weights.embedding(), within(ids, part));
      }
      for (int layer = 0; layer < config.layers(); layer++) {
        layer(layer, x, projection, layout, hasOutput || layer < config.layers() - 1);
      }
      return head.apply(x, part);
    }
  }

  private void layer(
      int index, Tensor x, QkvProjection projection, TokenLayout layout, boolean hasOutput) {
    LayerWeights w = weights.layer(index);
    KvCache cache = caches.of(index);
    LocalTokens local = projection.local();
    try (var scratch = TensorArena.on(world.device())) {
      QkvProjection.Heads qkv = projection.split(projection.forward(x, w, scratch).qkv());
      if (!hasOutput) {
        var keysAlone = TokenLayout.contiguous(0, world.size()).withKeyLength(layout.length());
        cache.attend(qkv.q().slice(1, 0, 0), qkv.k(), qkv.v(), keysAlone, scratch);
        return;
      }
      Tensor heads = cache.attend(qkv.q(), qkv.k(), qkv.v(), layout, scratch).out();
      Tensor out = heads.reshape(local.tokens(), config.queryWidth()); // [tokens, heads * dim]
      var mlp = new Mlp(kernels, norm);
      local.forEachTile(tile -> mlp.forward(tile, w.output().addTo(tile.of(x), tile.of(out)), w));
    }
  }

  private static int[] within(int[] values, TokenLayout.Chunk part) {
    return Arrays.copyOfRange(values, (int) part.start(), (int) (part.start() + part.length()));
  }

  @Override
  public void close() {
    arena.close();
  }
}
