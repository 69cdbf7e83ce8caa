package io.github.ulysses4j.bindings.nccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.internal.JvmSignals;
import io.github.ulysses4j.bindings.internal.NvidiaLibrary;
import io.github.ulysses4j.bindings.internal.OutParameters;
import io.github.ulysses4j.bindings.nccl.raw.ncclUniqueId;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** The NCCL library, which is loaded on first use and never closed. Any thread may use it. */
public final class Nccl {
  /** The length of a unique id. */
  public static final int UNIQUE_ID_BYTES = 128;

  private static final NvidiaLibrary LIBRARY =
      new NvidiaLibrary(
          "NCCL",
          "nccl",
          List.of("libnccl.so.2"),
          List.of(2, 19), // an abort of 2.18 frees the communicator under NCCL's own thread
          Set.of(),
          "It comes with NVIDIA's libnccl2, conda-forge's nccl, or pip's nvidia-nccl-cu12 or -cu13.",
          library -> {
            int code = library.query("ncclGetVersion");
            int major = code < 10_000 ? 1000 : 10_000; // the encoding changed in 2.9
            return List.of(code / major, code % major / 100, code % 100);
          });

  private Nccl() {}

  /** Tells whether the library loads. */
  public static boolean isAvailable() {
    return unavailableReason().isEmpty();
  }

  /** Returns why the library does not load, or nothing if it does. */
  public static Optional<String> unavailableReason() {
    return NvidiaLibrary.unavailableReason(Nccl::library);
  }

  /**
   * Loads the library, and returns its version and path. Call this before the first raw call.
   *
   * @throws LibraryUnavailableException if the library is missing or too old
   */
  public static LoadedLibrary library() {
    LoadedLibrary library = LIBRARY.get();
    JvmSignals.protect(); // early enough: NCCL loads its network plugin at the first id or init
    return library;
  }

  /** Returns 10000 * major + 100 * minor + patch. All ranks must have the same version. */
  public static int version() {
    library();
    return OutParameters.ofInt(
        out -> NcclException.check(nccl_h.ncclGetVersion(out), "ncclGetVersion"));
  }

  /**
   * Returns the id for one new communicator. NCCL starts to listen on a socket in this process, and
   * the id holds its address, so the process must live until all ranks have joined.
   */
  public static byte[] uniqueId() {
    library();
    try (var arena = Arena.ofConfined()) {
      MemorySegment id = ncclUniqueId.allocate(arena);
      NcclException.check(nccl_h.ncclGetUniqueId(id), "ncclGetUniqueId");
      return id.toArray(JAVA_BYTE);
    }
  }
}
