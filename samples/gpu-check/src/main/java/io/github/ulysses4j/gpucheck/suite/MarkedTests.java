package io.github.ulysses4j.gpucheck.suite;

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
final class MarkedTests {
  /** The tag of the tests that ask for the Hopper kernels by name. */
  private static final String HOPPER = "hopper";

  private MarkedTests() {}

  /** Returns the classes with such tests in a folder of the class path. It initializes none. */
  static List<String> classesIn(Path root, String marker, boolean ampere) {
    TestPlan plan =
        LauncherFactory.create()
            .discover(
                request(DiscoverySelectors.selectClasspathRoots(Set.of(root)), marker, ampere));
    return plan.getRoots().stream()
        .flatMap(engine -> plan.getChildren(engine).stream())
        .flatMap(each -> each.getSource().stream())
        .map(source -> ((ClassSource) source).getClassName())
        .sorted()
        .toList();
  }

  /** With {@code ampere}, it leaves out the tests of the Hopper kernels. */
  static LauncherDiscoveryRequest request(
      List<? extends DiscoverySelector> selectors, String marker, boolean ampere) {
    Class<? extends Annotation> annotation = load(marker);
    PostDiscoveryFilter filter = test -> FilterResult.includedIf(isMarked(test, annotation));
    var request = LauncherDiscoveryRequestBuilder.request().selectors(selectors).filters(filter);
    return (ampere ? request.filters(TagFilter.excludeTags(HOPPER)) : request).build();
  }

  private static boolean isMarked(TestDescriptor test, Class<? extends Annotation> annotation) {
    boolean itself =
        switch (test.getSource().orElse(null)) {
          case MethodSource method -> isAnnotated(method.getJavaMethod(), annotation);
          case ClassSource type -> isAnnotated(type.getJavaClass(), annotation);
          case null, default -> false;
        };
    return itself || test.getParent().filter(parent -> isMarked(parent, annotation)).isPresent();
  }

  // By name, because the annotation is in a test jar, which main code cannot depend on.
  private static Class<? extends Annotation> load(String marker) {
    try {
      return Class.forName(marker).asSubclass(Annotation.class);
    } catch (ClassNotFoundException e) {
      throw new IllegalStateException("The bundle lacks " + marker + ". Unpack it again.", e);
    }
  }
}
