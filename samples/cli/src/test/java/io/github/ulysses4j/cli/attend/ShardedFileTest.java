package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ShardedFileTest {
  private static final CommandEnvironment ENV = CommandEnvironment.ofProcess(Optional.empty());

  @TempDir Path folder;

  /**
   * The first two tensors are written in several pieces, whose ends fall inside the ranks' chunks.
   */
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
            new ShardedFile(new RankContext(world, ENV), shards).write(path);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
    Tensor written = Tensors.read(path).get("a");
    assertThat(written.shape()).isEqualTo(whole.shape());
    assertThat(Arrays.mismatch(written.toFloatArray(), values)).isEqualTo(-1);
  }
}
