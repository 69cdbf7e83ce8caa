package io.github.ulysses4j.bindings.internal;

/**
 * Compiled Java code relies on SIGSEGV, which UCX and PSM take over as they load. They come with
 * MPI, and with NCCL's network plugins.
 */
public final class JvmSignals {
  private static boolean kept;

  private JvmSignals() {}

  /** Sets the variables that stop them. It does so once, since native threads may be reading. */
  public static synchronized void keep() {
    if (!kept) {
      SharedObject.setVariable("UCX_ERROR_SIGNALS", "");
      SharedObject.setVariable("UCX_DEBUG_SIGNO", "0");
      SharedObject.setVariable("IPATH_NO_BACKTRACE", "1");
      kept = true;
    }
  }
}
