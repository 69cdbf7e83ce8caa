package io.github.ulysses4j.architecture;

import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Keeps the hand-written sources of every module easy to find. */
class SourceLayoutTest {
  private static final int MOST_FILES = 30;

  private static final List<Path> SOURCES = new ArrayList<>();

  @BeforeAll
  static void listSources() throws IOException {
    for (Path module : Project.modules()) {
      try (Stream<Path> files = Files.walk(module.resolve("src"))) {
        files
            .filter(file -> file.toString().matches(".*[.](java|cu|cuh)"))
            .filter(file -> !file.getParent().endsWith("raw") && !file.endsWith("module-info.java"))
            .forEach(SOURCES::add);
      }
    }
    assertThat(SOURCES).hasSizeGreaterThan(500);
  }

  @Test
  void noPackageHasMoreThanThirtyFiles() {
    byFolder()
        .forEach(
            (folder, files) ->
                assertThat(files.size()).as("files in %s", folder).isLessThanOrEqualTo(MOST_FILES));
  }

  @Test
  void everyMainPackageSaysItsJob() {
    assertThat(byFolder().keySet())
        .filteredOn(folder -> isMainJava(folder))
        .isNotEmpty()
        .allSatisfy(
            folder ->
                assertThat(folder.resolve("package-info.java"))
                    .content()
                    .containsPattern("^/[*][*][\\s*]+\\S+ \\S+"));
  }

  @Test
  void noTwoTypesShareAName() {
    Map<Path, List<Path>> byName =
        SOURCES.stream()
            .filter(
                file -> file.toString().endsWith(".java") && !file.endsWith("package-info.java"))
            .collect(groupingBy(Path::getFileName));
    assertThat(byName.values()).filteredOn(files -> files.size() > 1).isEmpty();
  }

  private static Map<Path, List<Path>> byFolder() {
    return SOURCES.stream().collect(groupingBy(Path::getParent));
  }

  private static boolean isMainJava(Path folder) {
    return folder.toString().replace('\\', '/').contains("/src/main/java/");
  }
}
