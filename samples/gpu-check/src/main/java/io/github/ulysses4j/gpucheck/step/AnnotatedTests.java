package io.github.ulysses4j.gpucheck.step;

import static org.junit.platform.commons.support.AnnotationSupport.isAnnotated;

import java.lang.annotation.Annotation;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import org.junit.platform.engine.DiscoverySelector;
import org.junit.platform.engine.FilterResult;
import org.junit.platform.engine.TestDescriptor;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.engine.support.descriptor.ClassSource;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.LauncherDiscoveryRequest;
import org.junit.platform.launcher.PostDiscoveryFilter;
import org.junit.platform.launcher.TagFilter;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Finds the tests that carry an annotation themselves, or are inside a class that does. */
final class AnnotatedTests {
  /** The JUnit tag of the tests that need the Hopper kernels. */
  static final String HOPPER = "hopper";

  private AnnotatedTests() {}

  /** Lists the classes with such tests in one class path folder, without initializing them. */
  static List<String> classesIn(Path root, String annotationName, boolean ampere) {
    var selectors = DiscoverySelectors.selectClasspathRoots(Set.of(root));
    TestPlan plan = LauncherFactory.create().discover(request(selectors, annotationName, ampere));
    return plan.getRoots().stream()
        .flatMap(engine -> plan.getChildren(engine).stream())
        .flatMap(each -> each.getSource().stream())
        .map(source -> ((ClassSource) source).getClassName())
        .sorted()
        .toList();
  }

  /** Selects the annotated tests. With {@code ampere}, it leaves out those tagged for Hopper. */
  static LauncherDiscoveryRequest request(
      List<? extends DiscoverySelector> selectors, String annotationName, boolean ampere) {
    Class<? extends Annotation> annotation = load(annotationName);
    PostDiscoveryFilter filter = test -> FilterResult.includedIf(hasAnnotation(test, annotation));
    var request = LauncherDiscoveryRequestBuilder.request().selectors(selectors).filters(filter);
    return (ampere ? request.filters(TagFilter.excludeTags(HOPPER)) : request).build();
  }

  private static boolean hasAnnotation(
      TestDescriptor test, Class<? extends Annotation> annotation) {
    boolean itself =
        switch (test.getSource().orElse(null)) {
          case MethodSource method -> isAnnotated(method.getJavaMethod(), annotation);
          case ClassSource type -> isAnnotated(type.getJavaClass(), annotation);
          case null, default -> false;
        };
    return itself
        || test.getParent().filter(parent -> hasAnnotation(parent, annotation)).isPresent();
  }

  // By name, because the annotation is in a test jar, which main code cannot depend on.
  private static Class<? extends Annotation> load(String annotationName) {
    try {
      return Class.forName(annotationName).asSubclass(Annotation.class);
    } catch (ClassNotFoundException e) {
      throw new IllegalStateException(
          "The bundle lacks " + annotationName + ". Unpack it again.", e);
    }
  }
}
