package io.github.ulysses4j.bindings.internal;

/**
 * Keeps native libraries from replacing the JVM's signal handlers. Compiled Java code relies on
 * SIGSEGV, and the UCX and PSM libraries take it over as they load. MPI and NCCL's network plugins
 * load those libraries.
 */
public final class JvmSignals {
  private static boolean done;

  private JvmSignals() {}

  /**
   * Sets the environment variables that turn off UCX's and PSM's handlers. Only the first call sets
   * them, because setenv is unsafe once native threads may be reading the environment.
   */
  public static synchronized void protect() {
    if (!done) {
      SharedObject.setVariable("UCX_ERROR_SIGNALS", "");
      SharedObject.setVariable("UCX_DEBUG_SIGNO", "0");
      SharedObject.setVariable("IPATH_NO_BACKTRACE", "1");
      done = true;
    }
  }
}
