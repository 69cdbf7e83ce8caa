package io.github.ulysses4j.bindings.internal;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;

/**
 * A shared library, opened with {@code dlopen}. {@code SymbolLookup.libraryLookup} would not do,
 * because it reports neither why a file failed to load nor which file a name led to.
 */
@SuppressWarnings("restricted")
public final class SharedObject implements AutoCloseable {
  private static final int RTLD_LAZY = 1;
  private static final int RTLD_NOLOAD = 4;
  private static final int DL_INFO_POINTERS = 4;

  private final MemorySegment handle;

  private SharedObject(MemorySegment handle) {
    this.handle = handle;
  }

  /** Opens a file, or a bare name by the dynamic linker's rules. */
  public static SharedObject open(String name) throws IOException {
    // Link dlerror before calling dlopen, because linking clears the pending error.
    MethodHandle dlerror = link(libc("dlerror"), ADDRESS);
    MemorySegment handle = dlopen(name, RTLD_LAZY);
    if (handle.address() == 0) {
      String reason = OutParameters.string((MemorySegment) invoke(dlerror));
      throw new IOException(reason.replace(name + ": ", ""));
    }
    return new SharedObject(handle);
  }

  /** Tells whether some part of this process has already loaded a library of this name. */
  public static boolean isLoaded(String name) {
    MemorySegment handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle.address() == 0) {
      return false;
    }
    new SharedObject(handle).close();
    return true;
  }

  /** Sets an environment variable for native code. {@link System#getenv} does not see it. */
  static void setVariable(String name, String value) {
    try (var arena = Arena.ofConfined()) {
      call(libc("setenv"), arena.allocateFrom(name), arena.allocateFrom(value), 1);
    }
  }

  public boolean has(String symbol) {
    return find(symbol).address() != 0;
  }

  /** Returns the file that defines a function. */
  public Path fileOf(String function) throws IOException {
    try (var arena = Arena.ofConfined()) {
      MemorySegment info = arena.allocate(ADDRESS, DL_INFO_POINTERS);
      if (call(libc("dladdr"), require(function), info) == 0) {
        throw new IOException("the dynamic linker cannot tell its file");
      }
      return Path.of(OutParameters.string(info.get(ADDRESS, 0))).toAbsolutePath().normalize();
    }
  }

  /**
   * Calls a version function of the form {@code status function(int... selectors, int* result)},
   * and returns the result. Throws if the library is a stub.
   */
  public int query(String function, int... selectors) throws IOException {
    try (var arena = Arena.ofConfined()) {
      MemorySegment result = arena.allocate(JAVA_INT);
      var arguments = new ArrayList<Object>(Arrays.stream(selectors).boxed().toList());
      arguments.add(result);
      int status = call(require(function), arguments.toArray());
      if (status != 0 || (selectors.length == 0 && result.get(JAVA_INT, 0) == 0)) {
        throw new IOException(
            "a stub for linking, or broken: %s gave status %s and no version"
                .formatted(function, status));
      }
      return result.get(JAVA_INT, 0);
    }
  }

  @Override
  public void close() {
    call(libc("dlclose"), handle);
  }

  /** Returns the address of a symbol that the library must have. */
  public MemorySegment require(String function) throws IOException {
    MemorySegment address = find(function);
    if (address.address() == 0) {
      throw new IOException("not this library: it lacks " + function);
    }
    return address;
  }

  private MemorySegment find(String function) {
    try (var arena = Arena.ofConfined()) {
      return callForPointer(libc("dlsym"), handle, arena.allocateFrom(function));
    }
  }

  private static MemorySegment dlopen(String name, int flags) {
    try (var arena = Arena.ofConfined()) {
      return callForPointer(libc("dlopen"), arena.allocateFrom(name), flags);
    }
  }

  /**
   * Links and calls a function that returns an int, which is too slow for frequent calls. Each
   * argument is an {@code Integer}, a {@code Long}, or a segment as a pointer.
   */
  public static int call(MemorySegment function, Object... arguments) {
    return (int) invoke(link(function, JAVA_INT, arguments), arguments);
  }

  private static MemorySegment callForPointer(MemorySegment function, Object... arguments) {
    return (MemorySegment) invoke(link(function, ADDRESS, arguments), arguments);
  }

  private static MethodHandle link(
      MemorySegment function, MemoryLayout result, Object... arguments) {
    var layouts = new MemoryLayout[arguments.length];
    Arrays.setAll(
        layouts,
        i ->
            arguments[i] instanceof Integer
                ? JAVA_INT
                : arguments[i] instanceof Long ? JAVA_LONG : ADDRESS);
    return Linker.nativeLinker().downcallHandle(function, FunctionDescriptor.of(result, layouts));
  }

  private static MemorySegment libc(String function) {
    return Linker.nativeLinker().defaultLookup().find(function).orElseThrow();
  }

  private static Object invoke(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw OsThread.unchecked(e);
    }
  }
}
