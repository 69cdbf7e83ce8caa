package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.MeshAxis.DATA;
import static io.github.ulysses4j.collectives.MeshAxis.PIPELINE;
import static io.github.ulysses4j.collectives.MeshAxis.RING;
import static io.github.ulysses4j.collectives.MeshAxis.TENSOR;
import static io.github.ulysses4j.collectives.MeshAxis.ULYSSES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.Function;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;

@Timeout(60)
class RankMeshTest {
  private static final Worlds THREADS =
      new Worlds((ranks, timeout) -> Ranks.of(ranks).withTimeout(timeout).connect());

  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @Test
  void theChattiestAxesAreInnermostByDefault() {
    var shape = MeshShape.of(TENSOR, 2).with(RING, 3).with(ULYSSES, 5).with(PIPELINE, 7);
    MeshShape fitted = shape.withRest(DATA).fittedTo(2 * 3 * 5 * 7 * 11);
    assertThat(fitted).hasToString("[PIPELINE 7, DATA 11, RING 3, ULYSSES 5, TENSOR 2]");
    int rank = (((6 * 11 + 9) * 3 + 2) * 5 + 3) * 2 + 1;
    assertThat(List.of(PIPELINE, DATA, RING, ULYSSES, TENSOR))
        .map(axis -> fitted.coordinate(rank, axis))
        .containsExactly(6, 9, 2, 3, 1);
  }

  @Test
  void groupsAreNumberedByTheAxesNamed() {
    var shape = MeshShape.of(RING, 2).with(ULYSSES, 3).withRest(DATA);
    assertThat(membersOf(12, shape, mesh -> mesh.along(ULYSSES)).get(10))
        .containsExactly(9, 10, 11);
    assertThat(membersOf(12, shape, mesh -> mesh.along(RING)).get(10)).containsExactly(7, 10);
    assertThat(membersOf(12, shape, mesh -> mesh.along(TENSOR)).get(10)).containsExactly(10);
    assertThat(membersOf(12, shape, RankMesh::sequence).get(10))
        .containsExactly(6, 7, 8, 9, 10, 11);
    assertThat(membersOf(12, shape, mesh -> mesh.along(ULYSSES, DATA)).get(10))
        .containsExactly(3, 9, 4, 10, 5, 11);
  }

  @Test
  void aUlyssesGroupIsConsecutiveInTheSequenceGroupInAnyOrder() {
    var shape =
        MeshShape.of(RING, 2)
            .with(ULYSSES, 3)
            .withRest(DATA)
            .withOrder(ULYSSES, PIPELINE, TENSOR, RING, DATA);
    assertThat(membersOf(12, shape, RankMesh::sequence).get(3)).containsExactly(1, 5, 9, 3, 7, 11);
  }

  @Test
  void eachSampleIsSummedOverItsOwnSequenceGroup() {
    sumSamples(THREADS);
  }

  @Test
  @NeedsGpu(devices = 4, nccl = true)
  void worksBetweenProcesses() {
    sumSamples(processes());
  }

  @Test
  void ranksThatDisagreeFailByName() {
    disagree(THREADS);
    disagree(new Worlds(MemoryLinks.unbuffered()::connect, false));
  }

  @Test
  @NeedsGpu(devices = 4, nccl = true)
  void processesThatDisagreeFailByName() {
    disagree(processes());
    GpuFixture.forgetNcclReports();
  }

  @Test
  void aShapeThatDoesNotFitIsRefusedOnEveryRankAndTheWorldGoesOn() {
    THREADS.run(
        4,
        (world, _) -> {
          var huge = MeshShape.of(DATA, 1 << 30).with(RING, 1 << 30).with(TENSOR, 16);
          for (MeshShape shape : List.of(MeshShape.of(TENSOR, 2), MeshShape.of(TENSOR, 8), huge)) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> RankMesh.open(world, shape))
                .withMessageContainingAll(shape.toString(), "equal the 4 ranks", "withRest");
          }
          for (MeshShape shape : List.of(MeshShape.of(TENSOR, 3), MeshShape.of(TENSOR, 8), huge)) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> RankMesh.open(world, shape.withRest(ULYSSES)))
                .withMessageContainingAll("ULYSSES rest", "divide the 4 ranks");
          }
          world.barrier().await();
        });
  }

  @Test
  void refusesBadShapes() {
    var shape = MeshShape.of(TENSOR, 2);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> shape.with(DATA, -1))
        .withMessageContainingAll("DATA is -1", "withRest");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> shape.withRest(DATA).withRest(RING))
        .withMessageContaining("Both DATA and RING");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> shape.withOrder(DATA, DATA, RING, ULYSSES, TENSOR))
        .withMessageContaining("no axis twice");
    assertThat(shape.with(DATA, 3).with(RING, 4).withOrder(TENSOR, DATA))
        .hasToString("[TENSOR 2, RING 4, DATA 3]");
    assertThat(shape.withRest(DATA).with(DATA, 3).withRest(TENSOR))
        .hasToString("[DATA 3, TENSOR rest]");
  }

  @Test
  void aBadRequestOfOneRankReleasesTheOthers() {
    THREADS.run(
        2,
        (world, _) -> {
          if (world.rank() == 0) {
            assertThat(failureOf(() -> RankMesh.open(world, MeshShape.of(DATA, 2)).along(DATA)))
                .hasMessageContaining("none twice");
          } else {
            var mesh = RankMesh.open(world, MeshShape.of(DATA, 2));
            assertThatIllegalArgumentException().isThrownBy(() -> mesh.along(DATA, DATA));
          }
        });
  }

  @Test
  void ownsItsGroupsAndNotTheWorld() {
    try (var world = Communicator.alone(Device.cpu())) {
      var mesh = RankMesh.open(world, MeshShape.of(DATA, 1));
      Communicator sequence = mesh.sequence();
      long calls = world.meter().calls();
      assertThat(mesh.along(RING, ULYSSES)).isSameAs(sequence);
      assertThat(world.meter().calls()).isEqualTo(calls);
      mesh.close();
      mesh.close();
      assertThatIllegalStateException().isThrownBy(sequence::barrier);
      assertThatIllegalStateException().isThrownBy(mesh::sequence).withMessageContaining("mesh");
      world.barrier().await();
    }
  }

  /**
   * Sample d's token s has the value 10^d (s + 1). Two ranks give DATA a size, and two leave it to
   * withRest.
   */
  private static void sumSamples(Worlds worlds) {
    worlds.run(
        4,
        (world, arena) -> {
          var shape = MeshShape.of(ULYSSES, 2).withRest(DATA);
          try (var mesh = RankMesh.open(world, world.rank() < 2 ? shape : shape.with(DATA, 2))) {
            Communicator sequence = mesh.sequence();
            assertThat(mesh.size(DATA)).isEqualTo(2);
            assertThat(sequence.rank()).isEqualTo(mesh.coordinate(ULYSSES));
            double scale = Math.pow(10, mesh.coordinate(DATA));
            Tensor value = vector(arena, 1).fill(scale * (sequence.rank() + 1));
            sequence.allReduce(value).await();
            assertThat(value.toFloatArray()).containsExactly(world.rank() < 2 ? 3 : 30);
            mesh.along(DATA).allReduce(value).await();
            assertThat(value.toFloatArray()).containsExactly(33);
          }
        });
  }

  private static void disagree(Worlds worlds) {
    var shape = MeshShape.of(DATA, 2).with(TENSOR, 2);
    var reordered = shape.withOrder(TENSOR, PIPELINE, DATA, RING, ULYSSES);
    for (MeshShape odd : List.of(reordered, MeshShape.of(RING, 3))) {
      worlds.run(
          4,
          (world, _) ->
              assertThat(failureOf(() -> RankMesh.open(world, world.rank() == 2 ? odd : shape)))
                  .hasMessageContainingAll("Rank 2", odd.toString(), "[DATA 2, TENSOR 2]"));
    }
    worlds.run(
        4,
        (world, _) ->
            assertThat(
                    failureOf(
                        () -> RankMesh.open(world, shape).along(world.rank() == 1 ? DATA : TENSOR)))
                .hasMessageContainingAll("Rank 1", "along [DATA]", "along [TENSOR]"));
  }

  private Worlds processes() {
    return new Worlds(
        (ranks, timeout) -> GpuFixture.asProcesses(gpus.openEach(ranks), timeout), false);
  }

  /** Returns, for each rank, the world ranks of its group in the group's order. */
  private static List<float[]> membersOf(
      int ranks, MeshShape shape, Function<RankMesh, Communicator> choice) {
    return Ranks.call(
        ranks,
        world -> {
          try (var mesh = RankMesh.open(world, shape);
              var arena = TensorArena.on(world.device())) {
            Communicator group = choice.apply(mesh);
            Tensor all = vector(arena, group.size());
            Tensor mine = vector(arena, 1).fill(world.rank());
            group.allGather(mine, perRank(group, rank -> all.slice(0, rank, 1))).await();
            return all.toFloatArray();
          }
        });
  }
}
