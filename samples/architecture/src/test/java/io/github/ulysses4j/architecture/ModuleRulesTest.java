package io.github.ulysses4j.architecture;

import static com.tngtech.archunit.base.DescribedPredicate.describe;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noMethods;
import static com.tngtech.archunit.library.GeneralCodingRules.NO_CLASSES_SHOULD_ACCESS_STANDARD_STREAMS;
import static com.tngtech.archunit.library.GeneralCodingRules.NO_CLASSES_SHOULD_USE_JAVA_UTIL_LOGGING;
import static io.github.ulysses4j.architecture.Project.GROUP;
import static io.github.ulysses4j.architecture.Project.LIBRARIES;
import static io.github.ulysses4j.architecture.Project.LIBRARY;
import static io.github.ulysses4j.architecture.Project.PROGRAMS;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.base.DescribedPredicate;
import com.tngtech.archunit.core.domain.JavaAccess;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaModifier;
import java.lang.module.ModuleDescriptor;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;

/** The rules of docs/architecture.md. */
class ModuleRulesTest {
  private static final Set<String> RESTRICTED_METHODS =
      Set.of(
          "java.lang.foreign.AddressLayout.withTargetLayout",
          "java.lang.foreign.Linker.downcallHandle",
          "java.lang.foreign.Linker.upcallStub",
          "java.lang.foreign.MemorySegment.reinterpret",
          "java.lang.foreign.SymbolLookup.libraryLookup",
          "java.lang.Runtime.load",
          "java.lang.Runtime.loadLibrary",
          "java.lang.System.load",
          "java.lang.System.loadLibrary");

  private static final DescribedPredicate<JavaAccess<?>> RESTRICTED =
      describe(
          "the target is a restricted method",
          access ->
              RESTRICTED_METHODS.contains(
                  access.getTargetOwner().getName() + "." + access.getName()));

  @Test
  void libraryModulesUseOnlyThoseBelowThemAndOneJsonParser() {
    var packages =
        new ArrayList<>(
            List.of("java..", "jdk..", "org.jspecify..", "com.fasterxml.jackson.core.."));
    var modules =
        new ArrayList<>(
            List.of(
                "java.base",
                "jdk.incubator.vector",
                "jdk.jfr",
                "org.jspecify",
                "com.fasterxml.jackson.core"));
    for (String library : LIBRARIES) {
      assertThat(Project.descriptorOf(library).requires())
          .extracting(ModuleDescriptor.Requires::name)
          .isSubsetOf(modules);
      modules.add(GROUP + "." + library);
      packages.add(packagesOf(library));
      classes()
          .that()
          .resideInAPackage(packagesOf(library))
          .should()
          .onlyDependOnClassesThat()
          .resideInAnyPackage(packages.toArray(String[]::new))
          .check(LIBRARY);
    }
  }

  @Test
  void samplesAndBenchmarksUseThePublicApiAlone() {
    assertThat(PROGRAMS.stream().map(JavaClass::getPackageName))
        .contains(
            GROUP + ".basics",
            GROUP + ".transformer",
            GROUP + ".cli",
            GROUP + ".gpucheck",
            GROUP + ".jmh");
    noClasses()
        .should()
        .dependOnClassesThat(
            describe(
                "the library does not export",
                type ->
                    Project.isLibrary(type) && !Project.EXPORTED.contains(type.getPackageName())))
        .check(PROGRAMS);
  }

  @Test
  void onlyBindingsAndMemoryCallRestrictedMethods() {
    assertThat(LIBRARY.stream().flatMap(type -> type.getAccessesFromSelf().stream()))
        .as("calls that the rule recognises")
        .anyMatch(RESTRICTED);
    noClasses()
        .that()
        .resideOutsideOfPackages(packagesOf("bindings"), packagesOf("memory"))
        .should()
        .accessTargetWhere(RESTRICTED)
        .check(LIBRARY);
  }

  @Test
  void libraryHasNoJni() {
    noMethods().should().haveModifier(JavaModifier.NATIVE).check(LIBRARY);
  }

  @Test
  void libraryPrintsNothingAndLogsThroughTheSystemLogger() {
    // jextract's classes print only under their own tracing property.
    NO_CLASSES_SHOULD_ACCESS_STANDARD_STREAMS.check(
        LIBRARY.that(JavaClass.Predicates.resideOutsideOfPackage("..raw")));
    NO_CLASSES_SHOULD_USE_JAVA_UTIL_LOGGING.check(LIBRARY);
  }

  @Test
  void libraryOpensNoSocket() {
    noClasses()
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java\\.net\\.http\\..*|java\\..*(Socket|Datagram|URLConnection).*")
        .check(LIBRARY);
  }

  private static String packagesOf(String library) {
    return GROUP + "." + library + "..";
  }
}
