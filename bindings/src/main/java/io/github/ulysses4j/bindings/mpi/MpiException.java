package io.github.ulysses4j.bindings.mpi;

import io.github.ulysses4j.bindings.NativeCallException;

/** An MPI function returned an error. Its code means something only to the library in use. */
public final class MpiException extends NativeCallException {
  private static final long serialVersionUID = 1L;

  MpiException(String call, int code, String detail) {
    super(call, "an MPI error", code, detail);
  }
}
