package io.github.ulysses4j.architecture;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.source.tree.ClassTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.ModifiersTree;
import com.sun.source.tree.Tree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.TreePath;
import com.sun.source.util.Trees;
import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaModifier;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import javax.lang.model.element.Modifier;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Compares the public API's Javadoc with what the types really are. The build checks its form. */
class JavadocTest {
  /** A sentence that names the party that closes the object. */
  private static final String CLOSER =
      "(?i)\\b(caller|whoever|each rank|every rank|owner|creator)\\b[^.]*\\bclos(es?|ed)\\b";

  private static final String THREAD_RULE =
      "(?i)any (number of )?threads? may|one thread at a time|thread that makes the rank's calls";

  private record Comment(String subject, String text) {}

  private static final List<Comment> EVERYTHING = new ArrayList<>();

  private static final Map<String, String> TYPE_COMMENTS = new HashMap<>();

  @BeforeAll
  static void readSources() throws IOException {
    List<Path> files =
        Project.api().stream()
            .filter(JavaClass::isTopLevelClass)
            .map(JavadocTest::sourceOf)
            .toList();
    var compiler = ToolProvider.getSystemJavaCompiler();
    try (var manager = compiler.getStandardFileManager(null, null, UTF_8)) {
      var sources = manager.getJavaFileObjectsFromPaths(files);
      var task = (JavacTask) compiler.getTask(null, manager, null, null, null, sources);
      for (var unit : task.parse()) {
        read(
            Trees.instance(task), new TreePath(new TreePath(unit), unit.getTypeDecls().getFirst()));
      }
    }
  }

  @Test
  void everyTypeAndMethodHasAComment() {
    assertThat(EVERYTHING).hasSizeGreaterThan(Project.api().size());
    assertThat(EVERYTHING).filteredOn(comment -> comment.text().isBlank()).isEmpty();
  }

  @Test
  void aTypeThatIsCalledImmutableHasNoFieldThatChangesAndNoSubclass() {
    assertThat(Project.api())
        .filteredOn(
            type -> !type.isInterface() && commentOn(type).matches("(?i).*\\bimmutable\\b.*"))
        .hasSizeGreaterThan(10)
        .allSatisfy(
            type -> {
              assertThat(hasChangingField(type)).as("%s has a field that changes", type).isFalse();
              assertThat(type.getModifiers()).as("%s", type).contains(JavaModifier.FINAL);
            });
  }

  @Test
  void aResourceSaysWhoClosesIt() {
    assertThat(Project.api())
        .filteredOn(type -> type.isAssignableTo(AutoCloseable.class))
        .isNotEmpty()
        .allSatisfy(type -> assertThat(commentOn(type)).as("%s", type).containsPattern(CLOSER));
  }

  @Test
  void aTypeWithStateSaysWhetherThreadsMayShareIt() {
    assertThat(Project.api())
        .filteredOn(type -> type.isAssignableTo(AutoCloseable.class) || hasChangingField(type))
        .isNotEmpty()
        .allSatisfy(
            type -> assertThat(commentOn(type)).as("%s", type).containsPattern(THREAD_RULE));
  }

  private static boolean hasChangingField(JavaClass type) {
    return type.getFields().stream()
        .anyMatch(field -> !field.getModifiers().contains(JavaModifier.FINAL));
  }

  private static String commentOn(JavaClass type) {
    return TYPE_COMMENTS.get(type.getSimpleName()).replaceAll("\\s+", " ");
  }

  private static void read(Trees trees, TreePath path) {
    var type = (ClassTree) path.getLeaf();
    String name = type.getSimpleName().toString();
    var comment = commentOn(trees, path, name);
    EVERYTHING.add(comment);
    TYPE_COMMENTS.put(name, comment.text());
    for (Tree member : type.getMembers()) {
      var memberPath = new TreePath(path, member);
      if (member instanceof ClassTree nested && isPublic(nested.getModifiers(), type)) {
        read(trees, memberPath);
      } else if (member instanceof MethodTree method
          && isPublic(method.getModifiers(), type)
          && !method.getModifiers().getAnnotations().toString().contains("@Override")) {
        EVERYTHING.add(commentOn(trees, memberPath, name + "." + method.getName()));
      }
    }
  }

  private static Comment commentOn(Trees trees, TreePath path, String subject) {
    return new Comment(subject, Objects.requireNonNullElse(trees.getDocComment(path), ""));
  }

  private static boolean isPublic(ModifiersTree modifiers, ClassTree owner) {
    return owner.getKind() == Tree.Kind.INTERFACE
        ? !modifiers.getFlags().contains(Modifier.PRIVATE)
        : modifiers.getFlags().contains(Modifier.PUBLIC);
  }

  private static Path sourceOf(JavaClass type) {
    String module = type.getName().substring(Project.GROUP.length() + 1).split("\\.", -1)[0];
    return Project.ROOT.resolve(
        module + "/src/main/java/" + type.getName().replace('.', '/') + ".java");
  }
}
