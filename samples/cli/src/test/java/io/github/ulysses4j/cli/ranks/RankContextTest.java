package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.attend.ShardedFile;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Seat;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RankContextTest {
  private static final CommandEnvironment HOST = CommandEnvironment.ofProcess(Seat.ALONE);

  @TempDir Path folder;

  @Test
  void oneRanksRefusalReachesAllAndClosesWhatTheOthersOpened() {
    var closed = new AtomicInteger();
    List<SharedFailure> failures =
        Ranks.call(
            4,
            world ->
                catchThrowableOfType(
                    SharedFailure.class,
                    () ->
                        new RankContext(world, HOST)
                            .failTogether(
                                () -> {
                                  BadInputException.require(world.rank() < 2, "no such file");
                                  return (AutoCloseable) closed::incrementAndGet;
                                })));
    assertThat(failures).extracting(Failures::describe).containsOnly("On rank 2: no such file");
    assertThat(failures).extracting(Failures::statusOf).containsOnly(2);
    assertThat(closed).hasValue(2);
  }

  /** The first two take several pieces, whose ends fall inside the ranks' chunks. */
  @ParameterizedTest
  @CsvSource({"2, 350003, 3, 1", "5, 2, 130001, 2", "2, 2, 3, 1"})
  void writesShardsAsOneTensor(int outer, int middle, int inner, int axis) throws IOException {
    float[] values = new float[outer * middle * inner];
    for (int i = 0; i < values.length; i++) {
      values[i] = i;
    }
    Tensor whole = Tensor.wrap(values, outer, middle, inner);
    var layout = TokenLayout.zigzag(whole.size(axis), 3);
    Path path = folder.resolve("out.safetensors");
    Ranks.run(
        3,
        world -> {
          try (var arena = TensorArena.on(world.device())) {
            Tensor mine = layout.shard(whole, axis, world.rank(), arena);
            var shards = Map.of("a", new ShardedFile.Shard(mine, axis, layout));
            new ShardedFile(new RankContext(world, HOST), shards).write(path);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
    Tensor written = Tensors.read(path).get("a");
    assertThat(written.shape()).isEqualTo(whole.shape());
    assertThat(Arrays.mismatch(written.toFloatArray(), values)).isEqualTo(-1);
  }
}
