package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class ShardedParametersTest {
  /** Layers with uneven parts, with fewer elements than ranks, and with none. */
  private static final long[] SIZES = {37, 2, 0, 1000};

  static Stream<Arguments> worlds() {
    return Stream.of(1, 3, 4)
        .flatMap(ranks -> Stream.of(0, 1, 2, 3).map(stage -> Arguments.of(ranks, stage)));
  }

  @ParameterizedTest
  @MethodSource("worlds")
  void everyStageTakesTheSameSteps(int ranks, int stage) {
    Ranks.run(ranks, world -> descend(world, stage));
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  @NeedsGpu(devices = 2, nccl = true)
  void takesTheSameStepsOnGpus(int stage) {
    Ranks.of(2).withNccl().run(world -> descend(world, stage));
  }

  /** In each of two passes, rank r's gradient is (r + 1) times the weights. A step adds the sum. */
  private static void descend(Communicator world, int stage) {
    try (var parameters = ShardedParameters.open(world, stage, DType.F32, SIZES)) {
      for (ShardedLayer layer : parameters.layers()) {
        Tensor shard = layer.shard();
        shard.copyFrom(Tensor.wrap(ramp(layer.shardStart(), shard.size(0), 1), shard.size(0)));
        layer.publish();
      }
      int factor = 1;
      for (int step = 0; step < 3; step++) {
        for (int use = 0; use < 2 * SIZES.length; use++) {
          ShardedLayer layer = parameters.layers().get(use % SIZES.length);
          layer.prefetch();
          assertThat(layer.gather().toFloatArray())
              .isEqualTo(ramp(0, SIZES[use % SIZES.length], factor));
          for (int i = 0; i <= world.rank(); i++) {
            layer.gradient().add(layer.gather());
          }
          layer.release();
        }
        parameters.sumGradients();
        for (ShardedLayer layer : parameters.layers()) {
          layer.shard().add(layer.gradientShard());
          layer.publish();
        }
        parameters.clearGradients();
        factor *= 1 + world.size() * (world.size() + 1);
      }
    }
    world.synchronize();
    assertThat(world.device().memory().liveBytes()).isZero();
  }

  private static float[] ramp(long first, long count, int factor) {
    float[] values = new float[(int) count];
    for (int i = 0; i < count; i++) {
      values[i] = (float) ((first + i) * factor);
    }
    return values;
  }

  @ParameterizedTest
  @CsvSource({"0, 24", "1, 24", "2, 12", "3, 6"})
  void eachStageKeepsLess(int stage, long bytesPerShardElement) {
    long shard = 1 << 12;
    Ranks.run(
        4,
        world -> {
          try (var _ = ShardedParameters.open(world, stage, DType.BF16, 4 * shard)) {
            assertThat(world.device().memory().liveBytes()).isEqualTo(bytesPerShardElement * shard);
          }
        });
  }

  @Test
  void ranksThatUseDifferentLayersAreToldOfBothCalls() {
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> {
                      try (var parameters = published(world, 3, 8, 8)) {
                        ShardedLayer layer = parameters.layers().getFirst();
                        var _ = world.rank() == 0 ? layer.gather() : layer.gradient();
                        layer.release();
                      }
                    }))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll("allGather", "reduceScatter");
  }

  @ParameterizedTest
  @CsvSource({"true, allGather(weights", "false, reduceScatter(gradient"})
  void layersOfOneSizeDoNotPassForEachOther(boolean gathers, String call) {
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> {
                      try (var parameters = published(world, 3, 8, 8)) {
                        ShardedLayer layer = parameters.layers().get(world.rank());
                        var _ = gathers ? layer.gather() : layer.gradient();
                        layer.release();
                      }
                    }))
        .isInstanceOf(RankFailedException.class)
        .hasMessageContainingAll(call + " of layer 0)", call + " of layer 1)");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void theDistinctPartsCoverALayerOnce(int stage) {
    List<float[]> parts =
        Ranks.call(
            2,
            world -> {
              try (var parameters = ShardedParameters.open(world, stage, DType.F32, 5)) {
                ShardedLayer layer = parameters.layers().getFirst();
                long length = layer.shard().size(0);
                assertThatIllegalArgumentException()
                    .isThrownBy(() -> layer.distinctPart(Tensor.wrap(new float[6], 6)))
                    .withMessageContaining("a vector of " + length);
                Tensor values = Tensor.wrap(ramp(layer.shardStart(), length, 1), length);
                return layer.distinctPart(values).toFloatArray();
              }
            });

    assertThat(parts).containsExactly(new float[] {0, 1, 2}, new float[] {3, 4});
  }

  @Test
  void ranksMustAgreeOnTheModel() {
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> ShardedParameters.open(world, 2 + world.rank(), DType.F32, 8).close()))
        .hasMessageContainingAll("stage 2", "stage 3");
  }

  @Test
  void refusesCallsOutOfOrder() {
    assertMisuse("Call sumGradients", (_, layer) -> layer.gradientShard());
    assertMisuse("Call release on each", (all, layer) -> then(layer::gather, all::sumGradients));
    assertMisuse("Call release before", (_, layer) -> then(layer::gather, layer::publish));
    assertMisuse("Call clearGradients", (all, layer) -> then(all::sumGradients, layer::gradient));
    assertMisuse("summed already", (all, _) -> then(all::sumGradients, all::sumGradients));
  }

  @Test
  void refusesStagesTypesAndSizesThatDoNotExist() {
    try (var world = Communicator.alone(Device.cpu())) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ShardedParameters.open(world, 4, DType.F32, 1))
          .withMessageContaining("stage is 4");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ShardedParameters.open(world, 3, DType.I32, 1))
          .withMessageContaining("i32[1]");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> ShardedParameters.open(world, 3, DType.F32, -1))
          .withMessageContaining("f32[-1]");
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void refusesAGatherBeforeTheFirstPublish(int stage) {
    Consumer<Communicator> body =
        world -> {
          try (var parameters = ShardedParameters.open(world, stage, DType.F32, 8)) {
            parameters.layers().getFirst().shard().fill(1);
            parameters.layers().getFirst().gather();
          }
        };
    assertThatThrownBy(() -> Ranks.run(2, body)).hasMessageContaining("call publish");
  }

  @ParameterizedTest
  @CsvSource({
    "0, tensor",
    "1, tensor",
    "2, tensor",
    "1, segment",
    "0, kept segment",
    "2, kept segment",
    "3, kept segment",
    "1, kept lease",
    "3, kept lease"
  })
  void refusesAGatherAfterAForgottenPublish(int stage, String way) {
    assertThatThrownBy(() -> Ranks.run(3, world -> forgetToPublish(world, stage, way)))
        .hasMessageContainingAll("Rank 1 has changed its shard of layer 0", "Call publish");
  }

  @ParameterizedTest
  @ValueSource(strings = {"tensor", "kept address"})
  @NeedsGpu(devices = 2, nccl = true)
  void refusesAGatherAfterAForgottenPublishOnGpus(String way) {
    assertThatThrownBy(() -> Ranks.of(2).withNccl().run(world -> forgetToPublish(world, 1, way)))
        .hasMessageContaining("Rank 1 has changed its shard of layer 0");
  }

  @Test
  void stage3GathersAnUnpublishedChangeUnlessItsPrefetchHasBegun() {
    var reached = new AtomicBoolean();
    Consumer<Communicator> body =
        world -> {
          try (var parameters = published(world, 3, 8)) {
            ShardedLayer layer = parameters.layers().getFirst();
            layer.shard().fill(2);
            layer.prefetch();
            assertThat(layer.shard().toFloatArray()).containsOnly(2);
            assertThat(layer.gather().toFloatArray()).containsOnly(2);
            layer.release();
            layer.prefetch();
            world.barrier().await();
            reached.set(true);
            layer.shard().fill(3);
            layer.gather();
          }
        };
    assertThatThrownBy(() -> Ranks.run(2, body)).hasMessageContaining("has changed its shard");
    assertThat(reached).as("the first gather passed").isTrue();
  }

  /**
   * Only rank 1 changes its shard, between two uses, through a tensor, segment, lease or address
   * that it got before them. The long shard is digested in several parts.
   */
  private static void forgetToPublish(Communicator world, int stage, String way) {
    try (var parameters = published(world, stage, way.equals("segment") ? 1 << 20 : 9)) {
      ShardedLayer layer = parameters.layers().getFirst();
      Tensor last = layer.shard().slice(0, layer.shard().size(0) - 1, 1);
      Runnable write = writerOf(last, way);
      layer.publish();
      layer.gather();
      layer.release();
      if (stage == 3) {
        layer.prefetch();
        world.barrier().await();
      }
      if (world.rank() == 1) {
        write.run();
      }
      layer.gather().toFloatArray();
    }
  }

  private static Runnable writerOf(Tensor element, String way) {
    return switch (way) {
      case "tensor" -> () -> element.fill(2);
      case "segment" -> () -> element.segment().fill((byte) 1);
      case "kept segment" -> {
        MemorySegment kept = element.segment();
        yield () -> kept.fill((byte) 1);
      }
      case "kept lease" -> {
        Tensor.Lease lease = element.retain();
        yield () -> then(() -> lease.tensor().fill(2), lease::close);
      }
      default -> {
        var gpu = (CudaDevice) element.device();
        long kept = gpu.addressOf(element);
        yield () -> gpu.wrap(kept, DType.F32, 1).fill(2);
      }
    };
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void anOptimizerMayKeepTheSegmentOfItsShard(int stage) {
    Ranks.run(
        2,
        world -> {
          try (var parameters = published(world, stage, 9)) {
            ShardedLayer layer = parameters.layers().getFirst();
            MemorySegment kept = layer.shard().segment();
            for (int step = 2; step < 5; step++) {
              parameters.sumGradients();
              for (long i = 0; i < layer.shard().size(0); i++) {
                kept.setAtIndex(ValueLayout.JAVA_FLOAT, i, step);
              }
              layer.publish();
              parameters.clearGradients();
              layer.prefetch();
              assertThat(layer.gather().toFloatArray()).containsOnly(step);
              layer.release();
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void readingAShardOnOneRankOrSkippingAnUpdateNeedsNoPublish(int stage) {
    Ranks.run(
        2,
        world -> {
          try (var parameters = published(world, stage, 9)) {
            ShardedLayer layer = parameters.layers().getFirst();
            if (world.rank() == 0) {
              assertThat(layer.shard().toFloatArray()).containsOnly(1);
            }
            assertThat(layer.gather().toFloatArray()).containsOnly(1);
            layer.release();
            parameters.sumGradients();
            assertThat(layer.gather().toFloatArray()).containsOnly(1);
          }
        });
  }

  @Test
  void atStage0TheRanksMustLoadTheSameWeights() {
    Consumer<Communicator> body =
        world -> {
          try (var parameters = ShardedParameters.open(world, 0, DType.F32, 8)) {
            parameters.layers().getFirst().shard().fill(world.rank());
            parameters.layers().getFirst().publish();
          }
        };
    assertThatThrownBy(() -> Ranks.run(2, body))
        .hasMessageContaining("Rank 1 has loaded other weights");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3})
  void gatheredWeightsRefuseWrites(int stage) {
    Ranks.run(
        2,
        world -> {
          try (var parameters = published(world, stage, 8)) {
            Tensor weights = parameters.layers().getFirst().gather();
            assertThatIllegalArgumentException()
                .isThrownBy(() -> weights.reshape(2, 4).select(0, 1).fill(2))
                .withMessageContaining("read-only");
            try (var lease = weights.retain()) {
              assertThat(lease.tensor().segment().isReadOnly()).isTrue();
            }
            assertThat(weights.toFloatArray()).containsOnly(1);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void atStage0TheRanksMustAlsoReloadTheSameWeights(boolean skipsUpdate) {
    Consumer<Communicator> body =
        world -> {
          try (var parameters = published(world, 0, 8)) {
            ShardedLayer layer = parameters.layers().getFirst();
            parameters.sumGradients();
            if (!skipsUpdate) {
              layer.publish();
            }
            parameters.clearGradients();
            layer.shard().fill(world.rank());
            layer.publish();
          }
        };
    assertThatThrownBy(() -> Ranks.run(2, body))
        .hasMessageContaining("Rank 1 has loaded other weights");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2})
  void clearingAlsoDropsTheShareOfALayerInUse(int stage) {
    Ranks.run(
        2,
        world -> {
          try (var parameters = published(world, stage, 8)) {
            ShardedLayer layer = parameters.layers().getFirst();
            layer.gradient().add(layer.gather());
            parameters.clearGradients();
            layer.release();
            parameters.sumGradients();
            assertThat(layer.gradientShard().toFloatArray()).containsOnly(0);
          }
        });
  }

  /** Returns layers whose weights are all 1. */
  private static ShardedParameters published(Communicator world, int stage, long... sizes) {
    var parameters = ShardedParameters.open(world, stage, DType.F32, sizes);
    for (ShardedLayer layer : parameters.layers()) {
      layer.shard().fill(1);
      layer.publish();
    }
    return parameters;
  }

  private static void then(Runnable first, Runnable second) {
    first.run();
    second.run();
  }

  private static void assertMisuse(String words, BiConsumer<ShardedParameters, ShardedLayer> use) {
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> {
                      try (var parameters = published(world, 3, 8)) {
                        use.accept(parameters, parameters.layers().getFirst());
                      }
                    }))
        .hasMessageContaining(words);
  }
}
