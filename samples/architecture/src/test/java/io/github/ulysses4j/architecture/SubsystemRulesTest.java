package io.github.ulysses4j.architecture;

import static com.tngtech.archunit.base.DescribedPredicate.describe;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static io.github.ulysses4j.architecture.Project.GROUP;
import static io.github.ulysses4j.architecture.Project.LIBRARY;
import static io.github.ulysses4j.architecture.Project.PROGRAMS;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The rules between the packages of a module, which docs/architecture.md lists. */
class SubsystemRulesTest {
  /** Each may also use the public types in its module's root package. */
  @ParameterizedTest
  @CsvSource({
    "attention,   shape,            ''",
    "attention,   mask,             shape",
    "attention,   internal,         shape mask",
    "attention,   strategy,         shape mask internal cpu",
    "attention,   cost,             shape mask internal strategy",
    "attention,   cache,            shape mask internal strategy cpu cuda",
    "attention,   cuda,             shape mask internal",
    "collectives, transport,        ''",
    "collectives, transport.thread, transport",
    "collectives, transport.nccl,   transport",
    "collectives, transport.link,   transport",
    "collectives, trace,            transport",
    "collectives, queue,            transport trace",
    "collectives, internal,         transport queue",
    "collectives, launch,           transport transport.link queue",
  })
  void aSubsystemUsesOnlyThoseBelowIt(String module, String subsystem, String below) {
    String prefix = GROUP + "." + module + ".";
    List<String> allowed =
        Stream.of((subsystem + " " + below).split(" ", -1)).map(name -> prefix + name).toList();
    noClasses()
        .that()
        .resideInAPackage(prefix + subsystem)
        .should()
        .dependOnClassesThat(
            describe(
                "are in another subsystem than " + allowed,
                type ->
                    type.getPackageName().startsWith(prefix)
                        && !allowed.contains(type.getPackageName())))
        .check(LIBRARY);
  }

  @Test
  void onlyTheTwoFactoriesOfCommunicatorsNameATransport() {
    noClasses()
        .that()
        .resideInAPackage(GROUP + ".collectives")
        .and()
        .haveNameNotMatching(".*[.](Ranks|Processes)([$].*)?")
        .should()
        .dependOnClassesThat()
        .resideInAPackage(GROUP + ".collectives.transport.*")
        .check(LIBRARY);
  }

  @Test
  void strategiesReachTheirDeviceAndTransportOnlyThroughTheirContext() {
    noClasses()
        .that()
        .resideInAPackage(GROUP + ".attention.strategy")
        .and()
        .doNotHaveSimpleName("DevicePassContext")
        .should()
        .dependOnClassesThat()
        .haveNameMatching(
            GROUP + "[.](bindings[.].*|memory[.](Cuda)?Device|collectives[.]Communicator)")
        .check(LIBRARY);
  }

  @Test
  void oneClassWritesFilesAtomically() {
    assertThat(Stream.concat(LIBRARY.stream(), PROGRAMS.stream()))
        .filteredOn(
            type ->
                type.getFieldAccessesFromSelf().stream()
                    .anyMatch(access -> access.getName().equals("ATOMIC_MOVE")))
        .extracting(JavaClass::getName)
        .singleElement()
        .asString()
        .startsWith(GROUP + ".memory.io.FileReplacement");
  }

  @Test
  void samplesUseOneJsonBinding() {
    noClasses()
        .should()
        .dependOnClassesThat()
        .resideInAnyPackage("com.fasterxml.jackson.databind..", "com.google.gson..")
        .check(PROGRAMS);
  }
}
