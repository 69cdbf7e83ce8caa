package io.github.ulysses4j.bindings.testing;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Arrays;
import java.util.Collections;

/** Calls the driver's functions that the product does not bind, as a host program would. */
@SuppressWarnings("restricted")
public final class UnboundDriver {
  private UnboundDriver() {}

  /** Calls a function whose parameters are all integers or pointers, and checks its status. */
  public static void call(CudaContext context, String function, long... arguments) {
    var parameters = Collections.nCopies(arguments.length, JAVA_LONG).toArray(MemoryLayout[]::new);
    MethodHandle target =
        Linker.nativeLinker()
            .downcallHandle(
                SymbolLookup.libraryLookup(Cuda.library().path(), Arena.global())
                    .find(function)
                    .orElseThrow(),
                FunctionDescriptor.of(JAVA_INT, parameters));
    CudaException.check(context.call(() -> invoke(target, arguments)), function);
  }

  private static int invoke(MethodHandle target, long[] arguments) {
    try {
      return (int) target.invokeWithArguments(Arrays.stream(arguments).boxed().toList());
    } catch (Throwable e) {
      throw new AssertionError(e);
    }
  }
}
