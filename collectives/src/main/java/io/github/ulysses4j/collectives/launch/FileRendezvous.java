package io.github.ulysses4j.collectives.launch;

import static java.lang.System.Logger.Level.WARNING;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.memory.io.FileReplacement;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.UUID;
import java.util.stream.IntStream;

/**
 * Carries a few bytes from rank 0 to the other ranks through a directory that all can write.
 *
 * <p>Each other rank writes a request that holds a random token. Rank 0 answers with the bytes and
 * all tokens that it has seen. A rank accepts only an answer that holds its own token, so it
 * ignores files left by an earlier job. It then deletes its request, which tells rank 0 that it has
 * the bytes. Files appear whole, by a rename, and only their owner can read them.
 *
 * <p>On NFS, a read fails if another host has just replaced the file. So a failed read is tried
 * again, until the timeout.
 */
public final class FileRendezvous {
  private static final System.Logger LOG = System.getLogger(Processes.class.getName());
  private static final Duration PAUSE = Duration.ofMillis(20);
  private static final Duration WARN_AFTER = Duration.ofSeconds(10);
  private static final int MAX_NAME_CHARS = 64;

  final Path answer;
  private final int size;
  private final Duration timeout;
  private final long start = System.nanoTime();
  private boolean warned;

  public FileRendezvous(Path directory, String job, int size, Duration timeout) {
    String readable = job.replaceAll("[^A-Za-z0-9-]", "_");
    String name =
        "ulysses4j-%s-%016x"
            .formatted(
                readable.substring(0, Math.min(readable.length(), MAX_NAME_CHARS)),
                Fingerprint.hash(job));
    this.answer = directory.toAbsolutePath().resolve(name + ".id");
    this.size = size;
    this.timeout = timeout;
  }

  /** On rank 0: offers the bytes, and returns once every other rank has them. */
  public void offer(byte[] bytes) {
    Set<Integer> missing = new TreeSet<>(IntStream.range(1, size).boxed().toList());
    Map<Integer, String> answered = new HashMap<>();
    String head = size + "\n" + HexFormat.of().formatHex(bytes) + "\n";
    String written = head;
    try {
      write(answer, written);
      while (!missing.isEmpty()) {
        pause(0, missing, "");
        checkStillOurs(0, answer, written);
        for (int rank : List.copyOf(missing)) {
          Optional<String> token = read(0, request(rank), Set.of(rank));
          if (token.isPresent()) {
            answered.put(rank, token.get());
          } else if (answered.containsKey(rank)) {
            missing.remove(rank);
          }
        }
        String latest = head + String.join("\n", answered.values());
        if (!latest.equals(written)) {
          write(answer, latest);
          written = latest;
        }
      }
    } finally {
      deleteIfOurs(answer, written);
    }
  }

  /** On any other rank: waits for rank 0's bytes, and returns them. */
  public byte[] fetch(int rank) {
    String token = UUID.randomUUID().toString();
    Path request = request(rank);
    try {
      write(request, token);
      while (true) {
        pause(rank, Set.of(0), "");
        checkStillOurs(rank, request, token);
        List<String> lines = read(rank, answer, Set.of(0)).orElse("").lines().toList();
        if (lines.contains(token)) {
          if (!lines.getFirst().equals(String.valueOf(size))) {
            throw new IllegalStateException(
                "Rank %d expects %d ranks, but rank 0 at %s expects %s. Give all ranks the same size."
                    .formatted(rank, size, answer, lines.getFirst()));
          }
          return HexFormat.of().parseHex(lines.get(1));
        }
      }
    } finally {
      deleteIfOurs(request, token);
    }
  }

  Path request(int rank) {
    return answer.resolveSibling(answer.getFileName() + "." + rank);
  }

  /** Waits a moment, or throws at the timeout with {@code detail} at the end of the message. */
  private void pause(int rank, Set<Integer> awaited, String detail) {
    var waited = Duration.ofNanos(System.nanoTime() - start);
    String peers = StallMessages.listRanks(List.copyOf(awaited));
    if (!warned
        && (waited.compareTo(WARN_AFTER) >= 0 || waited.compareTo(timeout.dividedBy(2)) >= 0)) {
      warned = true;
      LOG.log(
          WARNING,
          ("Rank %d of %d is waiting for %s at %s. Every rank must start, and see that directory."
                  + " To run alone in a shell of srun --pty, unset SLURM_STEP_NUM_TASKS.")
              .formatted(rank, size, peers, answer));
    }
    if (waited.compareTo(timeout) >= 0) {
      throw new WorldFailure(
              awaited.iterator().next(),
              ("Rank %d timed out at %s: %s never arrived in %s s. Check that every rank started"
                      + " and sees that directory, or raise the timeout.%s")
                  .formatted(rank, answer, peers, StallMessages.seconds(timeout), detail))
          .toException();
    }
    try {
      Thread.sleep(PAUSE);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw WorldFailure.thrownBy(rank, e).toException();
    }
    refreshDirectory();
  }

  private void checkStillOurs(int rank, Path file, String content) {
    if (!read(rank, file, Set.of(rank)).orElse("").equals(content)) {
      throw new IllegalStateException(
          ("Another process has replaced or deleted %s. Give each rank a number of its own,"
                  + " and each job that shares the directory a name of its own.")
              .formatted(file));
    }
  }

  private Optional<String> read(int rank, Path file, Set<Integer> writer) {
    while (true) {
      try {
        return readOnce(file);
      } catch (AccessDeniedException e) {
        throw unusable(file, e);
      } catch (IOException e) {
        pause(rank, writer, " The last read failed, of %s: %s".formatted(file, e));
      }
    }
  }

  private static Optional<String> readOnce(Path file) throws IOException {
    try {
      return Optional.of(new String(Files.readAllBytes(file), UTF_8));
    } catch (NoSuchFileException e) {
      return Optional.empty();
    }
  }

  /** NFS remembers for up to a minute that a file was missing, unless its directory is opened. */
  private void refreshDirectory() {
    try (var _ = Files.newDirectoryStream(answer.resolveSibling("."))) {
      // Opening it is enough.
    } catch (IOException _) {
      // A directory that cannot be listed still works, only more slowly on NFS.
    }
  }

  private static void write(Path file, String content) {
    try {
      var contents = FileReplacement.Contents.of(content.getBytes(UTF_8));
      FileReplacement.replace(Map.of(file, contents), FileReplacement.Mode.OWNER_ONLY);
    } catch (IOException e) {
      throw unusable(file, e);
    }
  }

  private static void deleteIfOurs(Path file, String content) {
    try {
      if (Files.exists(file) && readOnce(file).orElse("").equals(content)) {
        Files.deleteIfExists(file);
      }
    } catch (IOException e) {
      LOG.log(WARNING, "Could not delete {0}, which later jobs will ignore: {1}", file, e);
    }
  }

  private static UncheckedIOException unusable(Path file, IOException cause) {
    return new UncheckedIOException(
        "The ranks cannot meet at %s: %s. Choose a directory that exists and that all can write."
            .formatted(file, cause),
        cause);
  }
}
