package io.github.ulysses4j.kernels;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class KernelResourcesTest {
  private static final Path SOURCES = Path.of("src/main/cuda");
  private static final Path RESOURCES = Path.of("target/classes/META-INF/ulysses4j/kernels");

  @BeforeEach
  void requireKernels() {
    assumeTrue(
        Files.exists(RESOURCES) || Boolean.getBoolean("ulysses4j.test.requireGpu"),
        "This build is CPU-only. The kernels need nvcc, on PATH or in CUDA_HOME.");
  }

  @Test
  void eachSourceAndNothingElseShipsAsAFatbinWithReadablePtx() throws IOException {
    List<String> kernels = names(RESOURCES, ".fatbin");

    assertThat(kernels).isNotEmpty().isEqualTo(names(SOURCES, ".cu"));
    for (String name : kernels) {
      String fatbin = Files.readString(RESOURCES.resolve(name + ".fatbin"), ISO_8859_1);
      String target = name.startsWith("attention_hopper_") ? "sm_90a" : "sm_80";
      assertThat(fatbin.contains("\n.target " + target + "\n"))
          .as("%s has plain PTX", name)
          .isTrue();
    }
  }

  @Test
  void theBuildNamesTheDriverThatItsCompilerNeeds() throws IOException {
    var build = new Properties();
    try (InputStream in = Files.newInputStream(RESOURCES.resolve("build.properties"))) {
      build.load(in);
    }

    boolean cuda13 = build.getProperty("nvcc.version").startsWith("13.");
    assertThat(build)
        .containsEntry("driver.minimum", cuda13 ? "580" : "530")
        .containsEntry("driver.api.minimum", cuda13 ? "13000" : "12010");
  }

  private static List<String> names(Path folder, String suffix) throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files
          .map(file -> file.getFileName().toString())
          .filter(name -> name.endsWith(suffix))
          .map(name -> name.substring(0, name.length() - suffix.length()))
          .sorted()
          .toList();
    }
  }
}
