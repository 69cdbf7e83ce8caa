package io.github.ulysses4j.bindings;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cublas.CublasException;
import io.github.ulysses4j.bindings.cublas.raw.cublas_h;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.NvidiaLibrary;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.nccl.NcclException;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class SymbolsTest {
  private static final Map<String, Class<?>> RAW =
      Map.of("cuda", cuda_h.class, "cublas", cublas_h.class, "nccl", nccl_h.class);

  /** Links every generated function to NVIDIA's own libraries. It calls none that needs a GPU. */
  static final class Resolve {
    @SuppressWarnings("restricted")
    public static void main(String[] stub) throws Exception {
      System.out.println(Cuda.unavailableReason().orElse("the stub was accepted"));
      System.load(stub[0]);
      System.out.println(Cublas.library());
      System.out.println(Nccl.library());
      for (Class<?> header : RAW.values()) {
        // Initialising a function's class looks up its symbol.
        for (Class<?> function : header.getDeclaredClasses()) {
          Class.forName(function.getName());
          System.out.println("resolved " + function.getSimpleName());
        }
      }
      System.out.println(catchThrowable(() -> CublasException.check(7, "a call")).getMessage());
      System.out.println(catchThrowable(() -> NcclException.check(5, "a call")).getMessage());
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cuda", "cublas", "nccl"})
  void generatedFunctionsAreThoseListed(String library) {
    assertThat(Arrays.stream(RAW.get(library).getDeclaredClasses()).map(Class::getSimpleName))
        .containsExactlyInAnyOrderElementsOf(NvidiaLibrary.boundFunctions(library));
  }

  @Test
  void everyBoundFunctionResolvesInNvidiasLibraries(@TempDir Path folder) throws Exception {
    String prefix = System.getProperty("ulysses4j.test.nvidiaLibraries", "");
    String reason = "ulysses4j.test.nvidiaLibraries names no prefix with NVIDIA's libraries";
    if (Boolean.getBoolean("ulysses4j.test.requireGpu")) {
      assertThat(prefix).as(reason).isNotBlank();
    }
    assumeFalse(prefix.isBlank(), reason);
    Path lib = Path.of(prefix, "lib").toAbsolutePath();
    Path stub = stubUnder(lib.getParent());

    String out =
        new IsolatedJvm(folder)
            .property("ulysses4j.cuda.library", stub)
            .property("ulysses4j.cublas.library", lib)
            .property("ulysses4j.nccl.library", lib)
            .run(Resolve.class, stub.toString());

    for (String library : RAW.keySet()) {
      assertThat(out.lines())
          .containsAll(
              NvidiaLibrary.boundFunctions(library).stream()
                  .map(name -> "resolved " + name)
                  .toList());
    }
    assertThat(out)
        .contains(
            stub + ": a stub",
            "(" + lib + "/libcublas.so",
            "(" + lib + "/libnccl.so.2)",
            "a call failed with CUBLAS_STATUS_INVALID_VALUE (7)",
            "a call failed with ncclInvalidUsage (5): invalid usage");
  }

  private static Path stubUnder(Path prefix) throws IOException {
    try (Stream<Path> stubs =
        Files.find(prefix, 5, (path, _) -> path.endsWith("stubs/libcuda.so"))) {
      return stubs
          .findFirst()
          .orElseThrow(() -> new AssertionError(prefix + " has no stubs/libcuda.so"));
    }
  }
}
