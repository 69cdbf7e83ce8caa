package io.github.ulysses4j.bindings;

/** A native function returned a status that means failure. Each library has its subclass. */
public abstract class NativeCallException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String call;
  private final String statusName;
  private final int code;

  /** Builds the message from the call, the status and a detail, which may be empty. */
  protected NativeCallException(String call, String statusName, int code, String detail) {
    super(
        "%s failed with %s (%s)%s"
            .formatted(call, statusName, code, detail.isEmpty() ? "" : ": " + detail));
    this.call = call;
    this.statusName = statusName;
    this.code = code;
  }

  /** Returns the name of the C function that failed. */
  public final String call() {
    return call;
  }

  /** Returns the status's name in the C header, such as {@code CUDA_ERROR_OUT_OF_MEMORY}. */
  public final String statusName() {
    return statusName;
  }

  /** Returns the status's number. */
  public final int code() {
    return code;
  }
}
