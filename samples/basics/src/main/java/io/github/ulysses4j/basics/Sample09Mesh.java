package io.github.ulysses4j.basics;

import static io.github.ulysses4j.collectives.MeshAxis.PIPELINE;
import static io.github.ulysses4j.collectives.MeshAxis.TENSOR;
import static io.github.ulysses4j.collectives.MeshAxis.ULYSSES;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.MeshShape;
import io.github.ulysses4j.collectives.RankMesh;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Random;

/**
 * Two attention layers on eight ranks: two pipeline stages, times two tensor-parallel ranks that
 * split the weights, times two sequence-parallel ranks that split the tokens. {@link
 * TensorParallelLayer} is the layer.
 */
public final class Sample09Mesh {
  private static final int LAYERS = 2;
  private static final int TOKENS = 37;
  private static final int HIDDEN = 4 * TensorParallelLayer.DIM; // four heads

  private Sample09Mesh() {}

  /**
   * Unsharded tensors, in place of files: each rank reads and writes only its part. As the argument
   * of a step, they hold the input, the weights and the output's gradient. As its result, they hold
   * the input's gradient, the weights' gradients and the output.
   */
  record Model(Tensor input, Tensor qkvWeights, Tensor outWeights, Tensor output) {
    static Model random(long seed) {
      var random = new Random(seed);
      return new Model(
          gaussian(random, 1, TOKENS, HIDDEN),
          gaussian(random, 1 / Math.sqrt(HIDDEN), LAYERS, HIDDEN, 3 * HIDDEN),
          gaussian(random, 1 / Math.sqrt(HIDDEN), LAYERS, HIDDEN, HIDDEN),
          gaussian(random, 1, TOKENS, HIDDEN));
    }
  }

  /** Prints whether the output and each gradient match a run on one rank. */
  public static void main(String[] args) {
    Model given = Model.random(1);
    Model one = run(1, MeshShape.of(PIPELINE, 1), given);
    Model eight = run(8, MeshShape.of(PIPELINE, 2).with(TENSOR, 2).withRest(ULYSSES), given);
    compare("output", one.output(), eight.output());
    compare("input gradient", one.input(), eight.input());
    compare("QKV weight gradients", one.qkvWeights(), eight.qkvWeights());
    compare("output weight gradients", one.outWeights(), eight.outWeights());
  }

  static Model run(int ranks, MeshShape shape, Model given) {
    Model results = Model.random(ranks); // overwritten
    Ranks.run(
        ranks,
        world -> {
          try (var mesh = RankMesh.open(world, shape);
              var arena = TensorArena.on(world.device())) {
            step(mesh, given, results, arena);
          }
        });
    return results;
  }

  private static void step(RankMesh mesh, Model given, Model results, TensorArena arena) {
    // Every rank gets its groups here, before the pipeline stages run different code.
    Communicator stages = mesh.along(PIPELINE);
    Communicator tensor = mesh.along(TENSOR);
    Communicator sequence = mesh.sequence();
    int stage = stages.rank();
    boolean first = stage == 0;
    boolean last = stage == stages.size() - 1;

    // Tokens are sharded by the rank in the sequence group, never by the rank in the world.
    var attention = SequenceParallelAttention.ulysses(sequence);
    var layout = attention.layout(TOKENS);
    long tokens = layout.localLength(sequence.rank());

    Tensor x =
        first
            ? layout.shard(given.input(), 0, sequence.rank(), arena)
            : receive(stages, stage - 1, arena.allocate(DType.F32, tokens, HIDDEN));
    var layers = new ArrayList<TensorParallelLayer>();
    int layersEach = LAYERS / stages.size();
    for (int i = stage * layersEach; i < (stage + 1) * layersEach; i++) {
      Tensor qkv = part(given.qkvWeights().select(0, i), 1, tensor); // columns
      Tensor out = part(given.outWeights().select(0, i), 0, tensor); // rows
      layers.add(new TensorParallelLayer(qkv, out, tensor, arena));
      x = layers.getLast().forward(x, attention, layout);
    }
    if (!last) {
      stages.exchange(new Transfers().send(stage + 1, x)).await();
    } else if (tensor.rank() == 0) {
      layout.unshard(x, 0, sequence.rank(), results.output());
    }

    Tensor dx =
        last
            ? layout.shard(given.output(), 0, sequence.rank(), arena)
            : receive(stages, stage + 1, arena.allocate(DType.F32, tokens, HIDDEN));
    for (int i = (stage + 1) * layersEach - 1; !layers.isEmpty(); i--) {
      var gradients = layers.removeLast().backward(dx);
      dx = gradients.input();
      // Each rank has seen only its own tokens, so a weight's gradient is the group's sum.
      sequence.allReduce(gradients.qkvWeights()).await();
      sequence.allReduce(gradients.outWeights()).await();
      if (sequence.rank() == 0) {
        part(results.qkvWeights().select(0, i), 1, tensor).copyFrom(gradients.qkvWeights());
        part(results.outWeights().select(0, i), 0, tensor).copyFrom(gradients.outWeights());
      }
    }
    if (!first) {
      stages.exchange(new Transfers().send(stage - 1, dx)).await();
    } else if (tensor.rank() == 0) {
      layout.unshard(dx, 0, sequence.rank(), results.input());
    }
  }

  private static Tensor receive(Communicator stages, int from, Tensor into) {
    stages.exchange(new Transfers().receive(from, into)).await();
    return into;
  }

  /** Returns this rank's equal share of one axis. */
  private static Tensor part(Tensor whole, int axis, Communicator group) {
    long length = whole.size(axis) / group.size();
    return whole.slice(axis, group.rank() * length, length);
  }

  private static Tensor gaussian(Random random, double deviation, long... shape) {
    float[] values = new float[(int) Arrays.stream(shape).reduce(1, Math::multiplyExact)];
    for (int i = 0; i < values.length; i++) {
      values[i] = (float) random.nextGaussian(0, deviation);
    }
    return Tensor.wrap(values, shape);
  }

  /** Several ranks sum in a different order from one rank, so the last bits differ. */
  private static void compare(String name, Tensor expected, Tensor actual) {
    float[] one = expected.toFloatArray();
    float[] many = actual.toFloatArray();
    double largest = 0;
    double error = 0;
    for (int i = 0; i < one.length; i++) {
      largest = Math.max(largest, Math.abs(one[i]));
      error = Math.max(error, Math.abs(one[i] - many[i]));
    }
    System.out.println(name + (error < 1e-5 * largest ? ": as on one rank" : ": off by " + error));
  }
}
