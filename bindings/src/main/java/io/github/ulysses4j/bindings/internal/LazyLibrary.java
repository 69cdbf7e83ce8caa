package io.github.ulysses4j.bindings.internal;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import java.util.Optional;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/** Loads a library on first use. A failure is not kept, so a corrected setting takes effect. */
public final class LazyLibrary {
  private final LibrarySpec spec;
  private final ReentrantLock loading = new ReentrantLock();
  private volatile LibrarySearch.@Nullable Found found;

  /** Loads nothing yet. */
  public LazyLibrary(LibrarySpec spec) {
    this.spec = spec;
  }

  /** Returns the library, or throws {@link LibraryUnavailableException}. */
  public LoadedLibrary get() {
    return load().library();
  }

  /** Tells whether the library has one of the optional functions. */
  public boolean has(String function) {
    return !load().lacking().contains(function);
  }

  /** Returns why an action that needs a library cannot have it, or nothing if it can. */
  public static Optional<String> reasonAgainst(Runnable action) {
    try {
      action.run();
      return Optional.empty();
    } catch (LibraryUnavailableException e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }

  private LibrarySearch.Found load() {
    var known = found;
    if (known != null) {
      return known;
    }
    loading.lock();
    try {
      known = found;
      if (known == null) {
        // The dynamic linker's error text belongs to the OS thread.
        known = OsThread.blocking(new LibrarySearch(spec)::run);
        found = known;
      }
      return known;
    } finally {
      loading.unlock();
    }
  }
}
