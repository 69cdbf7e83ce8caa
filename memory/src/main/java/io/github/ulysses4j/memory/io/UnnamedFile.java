package io.github.ulysses4j.memory.io;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;

/**
 * A file that appears in no folder until it is given a name: Linux's {@code O_TMPFILE}. It vanishes
 * with its process, so even SIGKILL, which is how {@code mpirun} ends a job, leaves nothing behind.
 *
 * <p>Whoever creates one closes it, on the same thread.
 */
final class UnnamedFile implements AutoCloseable {
  /** {@code O_TMPFILE}, by the architecture's name in Java. */
  private static final Map<String, Integer> TMPFILE =
      Map.of("amd64", 0x410000, "aarch64", 0x404000);

  private static final int WRITE_ONLY_CLOSE_ON_EXEC = 0x80001;
  private static final int AT_FDCWD = -100;
  private static final int AT_SYMLINK_FOLLOW = 0x400;

  private final int descriptor;

  private UnnamedFile(int descriptor) {
    this.descriptor = descriptor;
  }

  /** Creates an unnamed file, unless the system or the file system (such as NFS) cannot. */
  static Optional<UnnamedFile> in(Path folder, boolean ownerOnly) {
    Integer flag = TMPFILE.get(System.getProperty("os.arch"));
    if (flag == null
        || !"Linux".equals(System.getProperty("os.name"))
        || !UnnamedFile.class.getModule().isNativeAccessEnabled() // or the JVM would warn
        || !isSpelledInUtf8(folder)) {
      return Optional.empty();
    }
    int descriptor;
    try (Arena arena = Arena.ofConfined()) {
      int mode = ownerOnly ? 0600 : 0666;
      descriptor = call(C.OPEN, text(arena, folder), flag | WRITE_ONLY_CLOSE_ON_EXEC, mode);
    }
    if (descriptor < 0) {
      return Optional.empty();
    }
    var file = new UnnamedFile(descriptor);
    if (Files.isWritable(file.path())) {
      return Optional.of(file);
    }
    file.close(); // no /proc, or a umask that keeps even the owner out
    return Optional.empty();
  }

  /** Returns a path by which this process can open the file. */
  Path path() {
    return Path.of("/proc/self/fd/" + descriptor);
  }

  /** Links the file into its folder, under a name that does not exist yet. */
  void linkAs(Path name) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment from = text(arena, path());
      if (call(C.LINKAT, AT_FDCWD, from, AT_FDCWD, text(arena, name), AT_SYMLINK_FOLLOW) != 0) {
        // Some file systems have no hard links, so copy instead. If linking failed for another
        // reason, the copy fails too, with a message that says why.
        Files.copy(path(), name);
        FileReplacement.force(name);
      }
    }
  }

  @Override
  public void close() {
    var _ = call(C.CLOSE, descriptor);
  }

  private static boolean isSpelledInUtf8(Path path) {
    return path.getFileSystem().equals(FileSystems.getDefault())
        && path.toString().indexOf('\ufffd') < 0
        && (path.toString().chars().allMatch(c -> c < 128)
            || UTF_8.name().equals(System.getProperty("sun.jnu.encoding")));
  }

  private static MemorySegment text(Arena arena, Path path) {
    return arena.allocateFrom(path.toString());
  }

  private static int call(MethodHandle function, Object... arguments) {
    try {
      return (int) function.invokeWithArguments(arguments);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new AssertionError("A downcall throws nothing checked", e);
    }
  }

  /** The C library's functions, linked on first use. */
  private static final class C {
    static final MethodHandle OPEN =
        link(
            "open",
            FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT, JAVA_INT),
            Linker.Option.firstVariadicArg(2));
    static final MethodHandle LINKAT =
        link(
            "linkat",
            FunctionDescriptor.of(JAVA_INT, JAVA_INT, ADDRESS, JAVA_INT, ADDRESS, JAVA_INT));
    static final MethodHandle CLOSE = link("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT));

    @SuppressWarnings("restricted")
    private static MethodHandle link(
        String name, FunctionDescriptor signature, Linker.Option... options) {
      Linker linker = Linker.nativeLinker();
      return linker.downcallHandle(
          linker.defaultLookup().find(name).orElseThrow(), signature, options);
    }
  }
}
