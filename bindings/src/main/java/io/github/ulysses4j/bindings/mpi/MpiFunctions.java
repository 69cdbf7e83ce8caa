package io.github.ulysses4j.bindings.mpi;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.internal.OsThread;
import io.github.ulysses4j.bindings.internal.SharedObject;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.util.Arrays;
import java.util.List;

/** The functions of one MPI library. A failed status throws, and every handle is a {@code long}. */
final class MpiFunctions {
  private static final int TEXT_BYTES = 8192;

  private final SharedObject object;
  final MpiAbi abi;
  final LoadedLibrary library;
  private final MethodHandle send;
  private final MethodHandle receive;
  private final MethodHandle testSome;

  /** Throws, with the reason as the message, if this is not an MPI whose ABI is known. */
  MpiFunctions(SharedObject object) throws IOException {
    this.object = object;
    String version = versionText();
    this.abi = recognise(version);
    for (String name :
        List.of(
            "MPI_Init_thread",
            "MPI_Initialized",
            "MPI_Finalized",
            "MPI_Finalize",
            "MPI_Query_thread",
            "MPI_Comm_dup",
            "MPI_Comm_rank",
            "MPI_Comm_size",
            "MPI_Comm_set_errhandler",
            "MPI_Error_string")) {
      object.require(name);
    }
    String name = version.lines().findFirst().orElse("").split(",", -1)[0].replaceAll("\\s+", " ");
    this.library = new LoadedLibrary("MPI", name.strip(), object.fileOf("MPI_Init_thread"));
    this.send = linkTransfer("MPI_Isend");
    this.receive = linkTransfer("MPI_Irecv");
    this.testSome = link("MPI_Testsome", JAVA_INT, ADDRESS, ADDRESS, ADDRESS, ADDRESS);
  }

  /**
   * Links and calls a function, which is too slow for frequent calls. An {@code Integer} is passed
   * as an int, a {@code Long} as a handle, and a segment as a pointer.
   */
  void call(String name, Object... arguments) {
    check(name, callUnchecked(name, arguments));
  }

  void start(
      boolean sending, MemorySegment bytes, int peer, int tag, long comm, MemorySegment request) {
    int status;
    try {
      int count = Math.toIntExact(bytes.byteSize());
      status =
          (int)
              (sending ? send : receive)
                  .invokeExact(bytes, count, abi.byteType(), peer, tag, comm, request);
    } catch (Throwable e) {
      throw OsThread.unchecked(e);
    }
    check(sending ? "MPI_Isend" : "MPI_Irecv", status);
  }

  void testSome(int count, MemorySegment requests, MemorySegment ended, MemorySegment indices) {
    int status;
    try {
      status = (int) testSome.invokeExact(count, requests, ended, indices, abi.statusesIgnore());
    } catch (Throwable e) {
      throw OsThread.unchecked(e);
    }
    check("MPI_Testsome", status);
  }

  private void check(String name, int status) {
    if (status != 0) {
      try (var arena = Arena.ofConfined()) {
        MemorySegment text = arena.allocate(TEXT_BYTES);
        callUnchecked("MPI_Error_string", status, text, arena.allocate(JAVA_INT));
        throw new MpiException(name, status, text.getString(0));
      }
    }
  }

  private String versionText() throws IOException {
    object.require("MPI_Get_library_version");
    try (var arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(TEXT_BYTES);
      callUnchecked("MPI_Get_library_version", text, arena.allocate(JAVA_INT));
      return text.getString(0);
    }
  }

  private MpiAbi recognise(String version) throws IOException {
    if (object.has("MPI_Abi_get_version")) {
      try (var arena = Arena.ofConfined()) {
        MemorySegment major = arena.allocate(JAVA_INT);
        callUnchecked("MPI_Abi_get_version", major, arena.allocate(JAVA_INT));
        if (major.get(JAVA_INT, 0) == 1) {
          return MpiAbi.STANDARD;
        }
      }
    }
    if (MpiAbi.isOpenMpi(object)) {
      return MpiAbi.openMpi(object);
    }
    if (List.of("MPICH", "MVAPICH", "Intel(R) MPI").stream().anyMatch(version::contains)) {
      return MpiAbi.MPICH;
    }
    throw new IOException("its ABI is not known: " + version.lines().findFirst().orElse(""));
  }

  private int callUnchecked(String name, Object... arguments) {
    Object[] narrowed =
        Arrays.stream(arguments)
            .map(
                it ->
                    it instanceof Long handle && abi.hasIntHandles()
                        ? (Object) handle.intValue()
                        : it)
            .toArray();
    try {
      return SharedObject.call(object.require(name), narrowed);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Links MPI_Isend or MPI_Irecv so that it takes its datatype and its communicator as longs. */
  private MethodHandle linkTransfer(String name) throws IOException {
    var call =
        link(name, ADDRESS, JAVA_INT, abi.handle(), JAVA_INT, JAVA_INT, abi.handle(), ADDRESS);
    var type = call.type().changeParameterType(2, long.class).changeParameterType(5, long.class);
    return MethodHandles.explicitCastArguments(call, type);
  }

  @SuppressWarnings("restricted")
  private MethodHandle link(String name, MemoryLayout... parameters) throws IOException {
    return Linker.nativeLinker()
        .downcallHandle(object.require(name), FunctionDescriptor.of(JAVA_INT, parameters));
  }
}
