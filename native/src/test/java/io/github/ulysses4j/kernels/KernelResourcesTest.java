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
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class KernelResourcesTest {
  private static final Path SOURCES = Path.of("src/main/cuda");
  private static final Path RESOURCES = Path.of("target/classes/META-INF/ulysses4j/kernels");
  private static final Pattern ROW = Pattern.compile("(?m)^[A-Z_]+\\( *(\\w+),");
  private static final Pattern ENTRY = Pattern.compile("\\.entry (\\w+)\\([^{]*\\.maxntid (\\d+)");

  @BeforeEach
  void requireKernels() {
    assumeTrue(
        Files.exists(RESOURCES) || Boolean.getBoolean("ulysses4j.test.requireGpu"),
        "This build is CPU-only. The kernels need nvcc, on PATH or in CUDA_HOME.");
  }

  @Test
  void eachSourceAndNothingElseShipsAsAFatbinWithReadablePtx() throws IOException {
    List<String> kernels = names(RESOURCES, ".fatbin");

    var sources = new TreeSet<>(names(SOURCES, ".cu"));
    for (Path table : files(SOURCES, "tile_shapes.def")) {
      ROW.matcher(Files.readString(table))
          .results()
          .forEach(row -> sources.add("attention_" + row.group(1)));
    }
    assertThat(kernels).isNotEmpty().containsExactlyInAnyOrderElementsOf(sources);
    for (String name : kernels) {
      String fatbin = Files.readString(RESOURCES.resolve(name + ".fatbin"), ISO_8859_1);
      String target = name.startsWith("attention_hopper_") ? "sm_90a" : "sm_80";
      assertThat(fatbin.contains("\n.target " + target + "\n"))
          .as("%s has plain PTX", name)
          .isTrue();
    }
  }

  @Test
  void everyAttentionKernelHasALaunchShapeWithItsLaunchBound() throws IOException {
    List<String> fatbins =
        names(RESOURCES, ".fatbin").stream().filter(name -> name.startsWith("attention_")).toList();

    assertThat(fatbins).isNotEmpty();
    for (String name : fatbins) {
      String fatbin = Files.readString(RESOURCES.resolve(name + ".fatbin"), ISO_8859_1);
      List<String> bounds =
          ENTRY
              .matcher(fatbin)
              .results()
              .map(entry -> entry.group(1) + ".threads=" + entry.group(2))
              .toList();
      assertThat(Files.readAllLines(RESOURCES.resolve(name + ".properties")))
          .filteredOn(line -> line.contains(".threads="))
          .containsExactlyInAnyOrderElementsOf(bounds);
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
    return files(folder, suffix).stream()
        .map(file -> file.getFileName().toString().replace(suffix, ""))
        .toList();
  }

  private static List<Path> files(Path folder, String suffix) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      return files.filter(file -> file.toString().endsWith(suffix)).toList();
    }
  }
}
