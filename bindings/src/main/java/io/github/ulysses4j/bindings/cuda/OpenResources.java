package io.github.ulysses4j.bindings.cuda;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** The open resources of one context, in the order of their creation. Thread-safe. */
final class OpenResources {
  private final Set<CudaResource> open = new LinkedHashSet<>();

  synchronized void add(CudaResource resource) {
    open.add(resource);
  }

  synchronized void remove(CudaResource resource) {
    open.remove(resource);
  }

  /** Closes the resources, newest first, and then runs a last step, even if some of them fail. */
  void closeAllThen(Runnable last) {
    var steps = new ArrayList<Runnable>();
    synchronized (this) {
      open.forEach(resource -> steps.addFirst(resource::close));
    }
    steps.add(last);
    runAll(steps);
  }

  /** Runs every step, and then throws the first failure with the others suppressed. */
  static void runAll(List<Runnable> steps) {
    RuntimeException first = null;
    for (Runnable step : steps) {
      try {
        step.run();
      } catch (RuntimeException e) {
        if (first == null) {
          first = e;
        } else {
          first.addSuppressed(e);
        }
      }
    }
    if (first != null) {
      throw first;
    }
  }
}
