package io.github.ulysses4j.bindings.mpi;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.internal.OutParameters;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The process's one MPI library, which is never unloaded. Any thread may use it, but MPI requires
 * {@link #initialize} and {@link #finish} to run on the same platform thread.
 */
public final class Mpi {
  private static @Nullable Mpi loaded;

  private final MpiFunctions functions;

  private Mpi(MpiFunctions functions) {
    this.functions = functions;
  }

  /**
   * Loads a library of one of these families, in order of preference, unless a library is loaded
   * already. It first sets environment variables that keep MPI's own dependencies from replacing
   * the JVM's signal handlers.
   *
   * @throws LibraryUnavailableException if no such library is found
   */
  public static synchronized Mpi load(MpiFamily... families) {
    if (loaded == null) {
      loaded = new Mpi(OsThread.blocking(new MpiSearch(List.of(families))::search));
    }
    return loaded;
  }

  /** Returns the library's path and version. The version is the text that the library reports. */
  public LoadedLibrary library() {
    return functions.library;
  }

  /** Tells whether any part of this process has initialised MPI, even if it is now finalised. */
  public boolean isInitialized() {
    return OutParameters.ofInt(flag -> functions.call("MPI_Initialized", flag)) != 0;
  }

  /** Tells whether any part of this process has finalised MPI, which cannot be undone. */
  public boolean isFinalized() {
    return OutParameters.ofInt(flag -> functions.call("MPI_Finalized", flag)) != 0;
  }

  /** Initialises MPI, asking for {@code MPI_THREAD_MULTIPLE}. It may wait for every rank. */
  public void initialize() {
    if (isInitialized()) {
      throw new IllegalStateException("MPI is initialised already. Ask isInitialized first.");
    }
    int wanted = functions.abi.threadMultiple();
    OutParameters.ofInt(
        given ->
            functions.call(
                "MPI_Init_thread", MemorySegment.NULL, MemorySegment.NULL, wanted, given));
  }

  /** Tells whether several threads may call MPI at once. */
  public boolean allowsConcurrentCalls() {
    checkRunning();
    return OutParameters.ofInt(level -> functions.call("MPI_Query_thread", level))
        == functions.abi.threadMultiple();
  }

  /**
   * Returns a duplicate of {@code MPI_COMM_WORLD}. Its messages cannot match those of other
   * communicators, and its errors become exceptions. Every rank must call this, and it waits for
   * all ranks.
   */
  public MpiComm duplicateWorld() {
    checkRunning();
    MpiAbi abi = functions.abi;
    try (var arena = Arena.ofConfined()) {
      MemorySegment cell = arena.allocate(JAVA_LONG);
      functions.call("MPI_Comm_dup", abi.commWorld(), cell);
      long comm = abi.readHandle(cell);
      functions.call("MPI_Comm_set_errhandler", comm, abi.errorsReturn());
      return new MpiComm(functions, comm);
    }
  }

  /** Calls {@code MPI_Finalize}, which may wait for every rank. Nothing may use MPI afterwards. */
  public void finish() {
    checkRunning();
    functions.call("MPI_Finalize");
  }

  /** Throws if MPI is not running, because MPI itself would end the process. */
  private void checkRunning() {
    if (!isInitialized() || isFinalized()) {
      throw new IllegalStateException(
          "MPI is %s. Use it only between its initialisation and its finalisation."
              .formatted(isInitialized() ? "finalised" : "not initialised"));
    }
  }
}
