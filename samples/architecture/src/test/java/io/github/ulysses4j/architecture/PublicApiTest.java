package io.github.ulysses4j.architecture;

import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaMember;
import com.tngtech.archunit.core.domain.JavaModifier;
import java.io.IOException;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Keeps a record of what users can see, so that every change to it is deliberate and reviewed. */
class PublicApiTest {
  private static final Path RECORDED = Path.of("public-api.txt");
  private static final Path FOUND = Path.of("target/public-api.txt");

  @Test
  void isAsRecorded() throws IOException {
    var lines = new ArrayList<String>();
    for (JavaClass type : Project.api()) {
      Class<?> loaded = type.reflect();
      lines.add(declarationOf(loaded));
      membersOf(type)
          .map(member -> "  " + signatureOf(member.reflect()).replace(type.getName() + ".", ""))
          .map(PublicApiTest::withShortNames)
          .sorted()
          .forEach(lines::add);
    }
    Files.write(FOUND, lines);

    assertThat(FOUND)
        .as(
            "If the change is meant, copy %s over %s, and put any removal in the changelog",
            FOUND, RECORDED)
        .hasSameTextualContentAs(RECORDED);
  }

  @Test
  void namesOnlyTypesThatUsersCanSee() {
    assertThat(Project.api()).isNotEmpty();
    assertThat(Project.api().stream().flatMap(PublicApiTest::membersOf))
        .allSatisfy(
            member ->
                assertThat(member.getAllInvolvedRawTypes())
                    .as(member.getFullName())
                    .filteredOn(Project::isLibrary)
                    .allMatch(type -> Project.isVisible(type.getBaseComponentType())));
  }

  private static Stream<JavaMember> membersOf(JavaClass type) {
    return type.getMembers().stream()
        .filter(member -> !member.getModifiers().contains(JavaModifier.SYNTHETIC))
        .filter(
            member ->
                member.getModifiers().contains(JavaModifier.PUBLIC)
                    || member.getModifiers().contains(JavaModifier.PROTECTED));
  }

  private static String declarationOf(Class<?> type) {
    var parents = new ArrayList<Class<?>>(List.of(type.getInterfaces()));
    if (type.getSuperclass() != null && type.getSuperclass() != Object.class) {
      parents.addFirst(type.getSuperclass());
    }
    // Class.toGenericString says "sealed" only from JDK 23 on.
    String declaration = type.toGenericString().replaceAll("(non-)?sealed ", "");
    return parents.isEmpty()
        ? declaration
        : declaration + " " + parents.stream().map(Class::getSimpleName).toList();
  }

  private static String signatureOf(Member member) {
    return member instanceof Executable executable
        ? executable.toGenericString()
        : ((Field) member).toGenericString();
  }

  private static String withShortNames(String signature) {
    return signature.replaceAll("\\b([a-z][a-z0-9]*\\.)+(?=[A-Z])|public |synchronized ", "");
  }
}
