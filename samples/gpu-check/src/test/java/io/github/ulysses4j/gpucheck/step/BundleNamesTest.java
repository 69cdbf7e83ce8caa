package io.github.ulysses4j.gpucheck.step;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.gpucheck.GpuCheckMain;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * The check names classes, a tag and properties of other modules in strings. These tests fail if
 * one is renamed. They read sources, since most of those classes are not on this class path.
 */
class BundleNamesTest {
  private static final Path ROOT = Path.of("../..");

  @TempDir Path bundle;

  @Test
  void everyNamedTestClassExistsAndNeedsAGpu() throws IOException {
    Files.createDirectory(bundle.resolve("searched"));
    List<JUnitSuite> suites =
        BundleSteps.inBundle(bundle).stream()
            .map(CheckStep::action)
            .filter(JUnitSuite.class::isInstance)
            .map(JUnitSuite.class::cast)
            .toList();

    assertThat(suites).extracting(JUnitSuite::annotation).containsOnly(NeedsGpu.class.getName());
    for (JUnitSuite suite : suites) {
      String name = suite.testClass();
      String module = name.contains(".cli.") ? "samples/cli" : "samples/gpu-check";
      String file = name.replaceAll("\\$.*", "").replace('.', '/') + ".java";
      assertThat(ROOT.resolve(module).resolve("src/test/java").resolve(file))
          .content()
          .contains("@NeedsGpu", "class " + name.replaceAll(".*[.$]", "") + " ");
    }
  }

  @Test
  void aSearchedModuleWithoutGpuTestsIsAnError() throws IOException {
    Files.createDirectories(bundle.resolve("searched/memory"));
    assertThatIllegalStateException()
        .isThrownBy(() -> BundleSteps.inBundle(bundle))
        .withMessageContaining("memory has no GPU tests");
  }

  @Test
  void theScriptsNameTheMainClassAndTheModulesWithAttention() {
    assertThat(Path.of("src/main/sh/gpu-check"))
        .content()
        .contains(GpuCheckMain.class.getName() + " ");
    assertThat(Path.of("pack")).content().contains(BundleSteps.MODULES_WITH_ATTENTION);
  }

  @Test
  void theTestsKnowTheTagAndTheProperty() throws IOException {
    assertThat(sourcesWith("@Tag(" + quoted(AnnotatedTests.HOPPER), "attention/src/test"))
        .isNotEmpty();
    assertThat(sourcesWith(quoted(JUnitSuite.AS_HARDWARE), "bindings/src/test")).isNotEmpty();
  }

  @Test
  void theLibraryReadsThePropertiesThatTheCheckSets() throws IOException {
    for (String property :
        List.of(
            ExpectedKernels.PROPERTY,
            ExpectedKernels.TILING,
            Jvm.WAIT_LIMIT,
            JUnitSuite.THREAD_BLOCKS)) {
      assertThat(sourcesWith(quoted(property), "attention/src/main")).as(property).isNotEmpty();
    }
  }

  @Test
  void theCheckHearsTheLibrarysFallbackWarning() throws IOException {
    assertThat(sourcesWith(ExpectedKernels.FALLBACK_WARNING, "attention/src/main"))
        .singleElement()
        .asString()
        .contains("System.getLogger(LocalAttention.class.getName())");

    var heard = new ArrayList<String>();
    ExpectedKernels.onFallback(heard::add);
    String warning = "A test of the warning: " + ExpectedKernels.FALLBACK_WARNING;
    System.getLogger(LocalAttention.class.getName()).log(System.Logger.Level.WARNING, warning);
    assertThat(heard).containsExactly(warning);
  }

  private static String quoted(String text) {
    return '"' + text + '"';
  }

  /** Returns the contents of the Java files in a folder that contain some text. */
  private static List<String> sourcesWith(String text, String folder) throws IOException {
    var sources = new ArrayList<String>();
    try (Stream<Path> files = Files.walk(ROOT.resolve(folder))) {
      for (Path file : files.filter(each -> each.toString().endsWith(".java")).toList()) {
        sources.add(Files.readString(file));
      }
    }
    return sources.stream().filter(source -> source.contains(text)).toList();
  }
}
