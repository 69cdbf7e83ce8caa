package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;

/** One rank of {@code SeparateProcessesTest}. It prints how far it gets. */
public final class RankProgram {
  /** Names the file for a trace, if one is wanted. */
  public static final String TRACE_VARIABLE = "TEST_TRACE";

  private RankProgram() {}

  /** Takes the timeout of a call in milliseconds, and whether to pause for input once joined. */
  public static void main(String[] arguments) throws IOException {
    var timeout = Duration.ofMillis(Long.parseLong(arguments[0]));
    try (var world = new Processes(timeout, Duration.ofSeconds(100)).fromEnvironment();
        var arena = TensorArena.on(world.device());
        var trace = Trace.start(world)) {
      System.out.println("joined as " + world + " on " + world.device());
      if (Boolean.parseBoolean(arguments[1])) {
        System.in.read();
      }
      Tensor values = Fixtures.strided(arena, 5, 3).fill(world.rank() + 1);
      world.agree("sum");
      world.allReduce(values).await();
      System.out.println("sum " + values.toFloatArray()[14]);
      String file = System.getenv(TRACE_VARIABLE);
      if (file != null) {
        trace.write(Path.of(file));
      }
    } catch (RankFailedException e) {
      System.out.println("failed: " + e.getMessage());
      System.exit(1);
    }
  }
}
