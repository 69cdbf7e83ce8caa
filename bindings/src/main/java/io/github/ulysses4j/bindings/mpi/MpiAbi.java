package io.github.ulysses4j.bindings.mpi;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.internal.SharedObject;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/** An MPI library's ABI: the C type of its handles, and the values of the constants we use. */
record MpiAbi(
    ValueLayout handle,
    long commWorld,
    long byteType,
    long errorsReturn,
    MemorySegment statusesIgnore,
    int threadMultiple) {
  static final MpiAbi MPICH =
      new MpiAbi(JAVA_INT, 0x44000000, 0x4c00010d, 0x54000001, MemorySegment.ofAddress(1), 3);

  static final MpiAbi STANDARD =
      new MpiAbi(JAVA_LONG, 0x101, 0x247, 0x143, MemorySegment.NULL, 4096);

  static boolean isOpenMpi(SharedObject library) {
    return library.has("ompi_mpi_comm_world");
  }

  /** Open MPI's predefined handles are the addresses of variables in the library. */
  static MpiAbi openMpi(SharedObject library) throws IOException {
    return new MpiAbi(
        JAVA_LONG,
        library.require("ompi_mpi_comm_world").address(),
        library.require("ompi_mpi_byte").address(),
        library.require("ompi_mpi_errors_return").address(),
        MemorySegment.NULL,
        3);
  }

  boolean hasIntHandles() {
    return handle.byteSize() == Integer.BYTES;
  }

  long readHandle(MemorySegment cell) {
    return hasIntHandles() ? cell.get(JAVA_INT, 0) : cell.get(JAVA_LONG, 0);
  }
}
