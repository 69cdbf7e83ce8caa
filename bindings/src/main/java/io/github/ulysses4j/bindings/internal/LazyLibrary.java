package io.github.ulysses4j.bindings.internal;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import java.util.Optional;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/** Loads a library on first use. A failure is not cached, so a corrected setting takes effect. */
public final class LazyLibrary {
  private final LibrarySpec spec;
  private final ReentrantLock loading = new ReentrantLock();
  private volatile NvidiaLibrarySearch.@Nullable Found found;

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

  /** Runs an action that loads a library, and returns the reason if the library is unavailable. */
  public static Optional<String> unavailableReason(Runnable action) {
    try {
      action.run();
      return Optional.empty();
    } catch (LibraryUnavailableException e) {
      return Optional.of(String.valueOf(e.getMessage()));
    }
  }

  private NvidiaLibrarySearch.Found load() {
    var known = found;
    if (known != null) {
      return known;
    }
    loading.lock();
    try {
      known = found;
      if (known == null) {
        // dlopen and dlerror must run on the same OS thread.
        known = OsThread.blocking(new NvidiaLibrarySearch(spec)::run);
        found = known;
      }
      return known;
    } finally {
      loading.unlock();
    }
  }
}
