package io.github.ulysses4j.bindings.cublas;

import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cublas.raw.cublas_h;
import io.github.ulysses4j.bindings.internal.OutParameters;

/** A call of cuBLAS failed. */
public final class CublasException extends NativeCallException {
  private static final long serialVersionUID = 1L;

  private CublasException(String call, int code) {
    super(
        call,
        OutParameters.string(cublas_h.cublasGetStatusName(code)),
        code,
        OutParameters.string(cublas_h.cublasGetStatusString(code)));
  }

  /** Throws unless the status that a raw call returned is {@code CUBLAS_STATUS_SUCCESS}. */
  public static void check(int status, String call) {
    if (status != cublas_h.CUBLAS_STATUS_SUCCESS()) {
      Cublas.library();
      throw new CublasException(call, status);
    }
  }
}
