package io.github.ulysses4j.architecture;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.domain.JavaModifier;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The compiled main classes of every module, and which of them users can see. */
final class Project {
  static final Path ROOT = Path.of("../..");
  static final String GROUP = "io.github.ulysses4j";

  /** Lowest first. */
  static final List<String> LIBRARIES = List.of("bindings", "memory", "collectives", "attention");

  static final JavaClasses LIBRARY = classesOf(LIBRARIES.stream().map(ROOT::resolve));

  /** The samples and the benchmarks. */
  static final JavaClasses PROGRAMS = classesOf(programFolders().stream());

  static final Set<String> EXPORTED =
      LIBRARIES.stream()
          .flatMap(library -> descriptorOf(library).exports().stream())
          .filter(export -> !export.isQualified())
          .map(ModuleDescriptor.Exports::source)
          .collect(Collectors.toSet());

  private Project() {}

  static ModuleDescriptor descriptorOf(String library) {
    return ModuleFinder.of(ROOT.resolve(library).resolve("target/classes"))
        .find(GROUP + "." + library)
        .orElseThrow()
        .descriptor();
  }

  /** Returns the types that users can name, less the generated ones. */
  static List<JavaClass> api() {
    return LIBRARY.stream()
        .filter(type -> isVisible(type) && !type.getPackageName().endsWith(".raw"))
        .sorted(Comparator.comparing(JavaClass::getName))
        .toList();
  }

  static boolean isVisible(JavaClass type) {
    return EXPORTED.contains(type.getPackageName())
        && type.getModifiers().contains(JavaModifier.PUBLIC)
        && type.getEnclosingClass().map(Project::isVisible).orElse(true);
  }

  static boolean isLibrary(JavaClass type) {
    return LIBRARY.contain(type.getBaseComponentType().getName());
  }

  /** Returns the folder of every module. */
  static List<Path> modules() {
    return Stream.concat(
            Stream.concat(Stream.of("native"), LIBRARIES.stream()).map(ROOT::resolve),
            programFolders().stream())
        .toList();
  }

  private static List<Path> programFolders() {
    try (Stream<Path> samples = Files.list(ROOT.resolve("samples"))) {
      return Stream.concat(samples.filter(Files::isDirectory), Stream.of(ROOT.resolve("jmh")))
          .toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private static JavaClasses classesOf(Stream<Path> modules) {
    return new ClassFileImporter()
        .importPaths(modules.map(module -> module.resolve("target/classes")).toList());
  }
}
