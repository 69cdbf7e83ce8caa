package io.github.ulysses4j.bindings.internal;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.util.Objects;
import java.util.function.IntSupplier;
import org.jspecify.annotations.Nullable;

/**
 * Pins a virtual thread to its carrier while Java code runs. The JDK has no public way to do that,
 * but it never unmounts a virtual thread with a native frame on its stack. So this class makes a
 * downcall whose target is an upcall back into Java.
 */
@SuppressWarnings("restricted")
final class NativeFrame {
  private static final ThreadLocal<@Nullable NativeFrame> ENTERING = new ThreadLocal<>();
  private static final MethodHandle ENTER = link();

  private final IntSupplier calls;
  private int result;
  private @Nullable Throwable thrown;

  private NativeFrame(IntSupplier calls) {
    this.calls = calls;
  }

  static int run(IntSupplier calls) {
    var frame = new NativeFrame(calls);
    ENTERING.set(frame);
    try {
      ENTER.invokeExact();
    } catch (Throwable e) {
      throw OsThread.unchecked(e);
    } finally {
      ENTERING.set(null);
    }
    if (frame.thrown != null) {
      throw OsThread.unchecked(frame.thrown);
    }
    return frame.result;
  }

  static void entered() {
    NativeFrame frame = Objects.requireNonNull(ENTERING.get());
    try {
      frame.result = frame.calls.getAsInt();
    } catch (Throwable e) {
      frame.thrown = e; // an exception that leaves an upcall would end the JVM
    }
  }

  private static MethodHandle link() {
    var noArguments = FunctionDescriptor.ofVoid();
    try {
      MethodHandle target =
          MethodHandles.lookup()
              .findStatic(NativeFrame.class, "entered", noArguments.toMethodType());
      Linker linker = Linker.nativeLinker();
      return linker.downcallHandle(
          linker.upcallStub(target, noArguments, Arena.global()), noArguments);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("NativeFrame.entered has been removed or renamed", e);
    }
  }
}
