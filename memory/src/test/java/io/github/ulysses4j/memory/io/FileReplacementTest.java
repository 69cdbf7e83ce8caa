package io.github.ulysses4j.memory.io;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.memory.AtomicFiles;
import java.io.IOException;
import java.nio.channels.ClosedByInterruptException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@DisabledOnOs(value = OS.WINDOWS, disabledReason = "needs POSIX permissions, links and signals")
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class FileReplacementTest {
  private static final FileReplacement.Contents NEW = channel -> channel.write(UTF_8.encode("new"));

  @TempDir private Path folder;
  private Path target;

  @BeforeEach
  void makeTarget() throws IOException {
    target = Files.writeString(folder.resolve("target"), "old");
  }

  @Test
  void showsTheOldContentsUntilTheNewAreWhole() throws IOException {
    FileReplacement.replace(
        target,
        channel -> {
          NEW.writeTo(channel);
          assertThat(target).hasContent("old");
        });
    assertOnlyTargetHolding("new");
  }

  @Test
  void aFailureLeavesTheTargetAndNoTemporaryFile() {
    assertThatIOException()
        .isThrownBy(
            () ->
                FileReplacement.replace(
                    target,
                    channel -> {
                      NEW.writeTo(channel);
                      throw new IOException("No space left on device");
                    }))
        .withMessageContainingAll(target.toString(), "No space left on device", "has room");
    var error = new AssertionError("unchecked");
    assertThatThrownBy(
            () ->
                FileReplacement.replace(
                    target,
                    _ -> {
                      throw error;
                    }))
        .isSameAs(error);
    assertOnlyTargetHolding("old");
  }

  @Test
  void anInterruptLeavesTheTarget() {
    Thread.currentThread().interrupt();
    assertThatExceptionOfType(ClosedByInterruptException.class)
        .isThrownBy(() -> FileReplacement.replace(target, NEW));
    assertThat(Thread.interrupted()).isTrue();
    assertOnlyTargetHolding("old");
  }

  @ParameterizedTest
  @ValueSource(strings = {"rw-------", "rw-rw-rw-", "r--r-----"})
  void keepsTheTargetsPermissions(String mode) throws IOException {
    Files.setPosixFilePermissions(target, PosixFilePermissions.fromString(mode));
    FileReplacement.replace(target, NEW);
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(target)))
        .isEqualTo(mode);
  }

  @Test
  void givesANewFileOrdinaryPermissionsWhateverTheLengthOfItsName() throws IOException {
    Path fresh = folder.resolve("x".repeat(255));
    FileReplacement.replace(fresh, NEW);
    assertThat(Files.getPosixFilePermissions(fresh))
        .isEqualTo(Files.getPosixFilePermissions(target));
  }

  @ParameterizedTest
  @ValueSource(strings = {"target", "absent"})
  void writesThroughAChainOfLinks(String name) throws IOException {
    Path inner = Files.createSymbolicLink(folder.resolve("inner"), Path.of(name));
    Path outer = Files.createDirectory(folder.resolve("sub")).resolve("outer");
    Files.createSymbolicLink(outer, Path.of("../inner"));
    FileReplacement.replace(outer, NEW);
    assertThat(List.of(inner, outer)).allMatch(Files::isSymbolicLink);
    assertThat(folder.resolve(name)).hasContent("new");
  }

  @Test
  void replacesALinkItselfIfAsked() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("link"), target);
    AtomicFiles.write(Map.of(link, "new".getBytes(UTF_8)), NOFOLLOW_LINKS);
    assertThat(link).hasContent("new");
    assertThat(target).hasContent("old");
    assertThat(Files.getPosixFilePermissions(link))
        .isEqualTo(Files.getPosixFilePermissions(target));
  }

  @Test
  void keepsAFileToItsOwnerIfAsked() throws IOException {
    FileReplacement.replace(Map.of(target, NEW), FileReplacement.Mode.OWNER_ONLY);
    assertThat(Files.getPosixFilePermissions(target))
        .isEqualTo(PosixFilePermissions.fromString("rw-------"));
    assertOnlyTargetHolding("new");
  }

  @Test
  void replacesSeveralFilesOnlyIfAllCanBeWritten() throws IOException {
    Path second = folder.resolve("sub/second");
    var files = new LinkedHashMap<Path, byte[]>();
    files.put(target, "new".getBytes(UTF_8));
    files.put(second, "second".getBytes(UTF_8));
    assertThatIOException()
        .isThrownBy(() -> AtomicFiles.write(files))
        .withMessageContaining(second.toString());
    assertOnlyTargetHolding("old");

    Files.createDirectory(folder.resolve("sub"));
    AtomicFiles.write(files);
    assertThat(target).hasContent("new");
    assertThat(second).hasContent("second");
  }

  @Test
  void refusesWhatIsNotARegularFile() throws Exception {
    Path pipe = folder.resolve("pipe");
    assertThat(new ProcessBuilder("mkfifo", pipe.toString()).start().waitFor()).isZero();
    assertRefused(pipe, "Name a regular file");
    assertRefused(Files.createSymbolicLink(folder.resolve("link"), pipe), "Name a regular file");
    assertRefused(
        Files.createSymbolicLink(folder.resolve("loop"), Path.of("loop")), "symbolic links");
    assertRefused(folder, "is a directory");
    assertRefused(folder.resolve("absent/file"), "Check that its folder exists");
    assertThat(Files.readAttributes(pipe, BasicFileAttributes.class).isOther()).isTrue();
  }

  @Test
  void sigtermRemovesTheTemporaryFile() throws Exception {
    Process child = start(Stalls.class);
    try {
      assertThat(child.inputReader().lines().anyMatch("writing"::equals)).isTrue();
      assertThat(folder.toFile().list()).hasSize(2);
      child.toHandle().destroy();
      child.waitFor();
    } finally {
      child.destroyForcibly();
    }
    assertOnlyTargetHolding("old");
  }

  @Test
  void sigkillLeavesNothingWhereAFileCanHaveNoName() throws Exception {
    try (var probe = UnnamedFile.in(folder, false).orElse(null)) {
      assumeTrue(probe != null, "needs a file system with O_TMPFILE");
    }
    Process child = start(Stalls.class, "--enable-native-access=ALL-UNNAMED");
    try {
      assertThat(child.inputReader().lines().anyMatch("writing"::equals)).isTrue();
    } finally {
      child.destroyForcibly().waitFor();
    }
    assertOnlyTargetHolding("old");
  }

  @Test
  void aCallersShutdownHookCanWrite() throws Exception {
    assertThat(start(WritesOnExit.class).waitFor()).isZero();
    assertOnlyTargetHolding("new");
  }

  @ParameterizedTest
  @ValueSource(strings = {"first", "second"})
  void aFileThatIsBegunDuringShutdownLeavesNothing(String which) throws Exception {
    assertThat(start(BeginsDuringShutdown.class, "-Dlate=" + which).waitFor()).isZero();
    assertOnlyTargetHolding("old");
  }

  private Process start(Class<?> main, String... options) throws IOException {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of(options));
    command.addAll(List.of("-cp", System.getProperty("java.class.path")));
    command.addAll(List.of(main.getName(), target.toString()));
    return new ProcessBuilder(command).start();
  }

  private static void assertRefused(Path path, String problem) {
    assertThatIOException()
        .isThrownBy(() -> FileReplacement.replace(path, NEW))
        .withMessageContainingAll(path.toString(), problem);
  }

  private void assertOnlyTargetHolding(String text) {
    assertThat(target).hasContent(text);
    assertThat(folder.toFile().list()).containsExactly("target");
  }

  static final class Stalls {
    public static void main(String[] args) throws IOException {
      FileReplacement.replace(
          Path.of(args[0]),
          _ -> {
            System.out.println("writing");
            System.in.read();
          });
    }
  }

  /** Starts the JVM's shutdown before its first or second file, and is halted while writing it. */
  static final class BeginsDuringShutdown {
    private static final CompletableFuture<Void> SHUTTING_DOWN = new CompletableFuture<>();
    private static final CompletableFuture<Void> MAY_HALT = new CompletableFuture<>();

    public static void main(String[] args) throws IOException {
      Path target = Path.of(args[0]);
      var files = new LinkedHashMap<Path, FileReplacement.Contents>();
      if (System.getProperty("late").equals("first")) {
        startShutdown();
      } else {
        files.put(target.resolveSibling("early"), _ -> startShutdown());
      }
      files.put(
          target.resolveSibling("late"),
          _ -> {
            MAY_HALT.complete(null);
            new CompletableFuture<Void>().join();
          });
      try {
        FileReplacement.replace(files, FileReplacement.Mode.FOLLOW_LINKS);
      } finally {
        MAY_HALT.complete(null);
      }
    }

    private static void startShutdown() {
      Runnable hook =
          () -> {
            SHUTTING_DOWN.complete(null);
            MAY_HALT.join();
          };
      Runtime.getRuntime().addShutdownHook(new Thread(hook));
      new Thread(() -> System.exit(0)).start();
      SHUTTING_DOWN.join();
    }
  }

  static final class WritesOnExit {
    public static void main(String[] args) {
      Runtime.getRuntime()
          .addShutdownHook(
              new Thread(
                  () -> {
                    try {
                      FileReplacement.replace(Path.of(args[0]), NEW);
                    } catch (IOException e) {
                      Runtime.getRuntime().halt(1);
                    }
                  }));
    }
  }
}
