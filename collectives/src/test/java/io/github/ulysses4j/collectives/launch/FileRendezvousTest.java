package io.github.ulysses4j.collectives.launch;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.inBackground;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.collectives.Processes;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Logger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

@Timeout(60)
class FileRendezvousTest {
  private static final Duration LONG = Duration.ofSeconds(30);
  private static final Duration SHORT = Duration.ofMillis(100);

  @TempDir Path directory;

  @Test
  void jobsInOneDirectoryEachGetTheirOwnBytesAndLeaveNoFile() {
    // The two names are alike once their odd characters are replaced.
    var first = fetching("a/b", 3, 1);
    var second = fetching("a/b", 3, 2);
    var other = fetching("a.b", 2, 1);
    var offer = offering("a/b", 3, new byte[] {1, 2});
    at("a.b", 2, LONG).offer(new byte[] {3});
    offer.join();
    assertThat(first.join()).containsExactly(1, 2);
    assertThat(second.join()).containsExactly(1, 2);
    assertThat(other.join()).containsExactly(3);
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void theAnswerOfAnEarlierJobIsNotTaken() throws IOException {
    Files.writeString(at("job", 2, LONG).answer, "2\n09\nan-old-word");
    assertThat(failureOf(() -> at("job", 2, SHORT).fetch(1)).rank()).isZero();
    var fetched = fetching("job", 2, 1);
    at("job", 2, LONG).offer(new byte[] {1});
    assertThat(fetched.join()).containsExactly(1);
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void theRequestOfAnEarlierJobDoesNotCountAsARank() throws IOException {
    FileRendezvous names = at("job", 2, LONG);
    Files.writeString(names.request(1), "an-old-word");
    var offer = offering("job", 2, new byte[] {1});
    waitUntil(() -> names.answer.toFile().length() > "an-old-word".length());
    assertThat(offer).isNotDone();
    assertThat(at("job", 2, LONG).fetch(1)).containsExactly(1);
    offer.join();
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void aTimeoutNamesThePathAndTheMissingRanks() {
    FileRendezvous rendezvous = at("job", 3, SHORT);
    assertThat(failureOf(() -> rendezvous.offer(new byte[1])))
        .hasMessageContainingAll(rendezvous.answer.toString(), "ranks 1, 2 never arrived in 0.1 s");
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void twoProcessesWithOneRankAreNoticed() {
    var first = fetching("job", 2, 1);
    waitUntil(() -> Files.exists(at("job", 2, LONG).request(1)));
    var second = fetching("job", 2, 1);
    assertThatThrownBy(first::join).hasMessageContaining("Another process has replaced");
    at("job", 2, LONG).offer(new byte[] {1});
    assertThat(second.join()).containsExactly(1);
  }

  @Test
  void ranksThatExpectDifferentSizesAreTold() {
    var fetched = fetching("job", 3, 1);
    at("job", 2, LONG).offer(new byte[1]);
    assertThatThrownBy(fetched::join).hasMessageContainingAll("expects 3 ranks", "expects 2");
  }

  @Test
  void aReadThatFailsIsTriedAgainAndIsTheCauseOfATimeout() throws IOException {
    // Reading a directory fails as a stale handle of NFS does.
    Path unreadable = Files.createDirectory(at("job", 2, LONG).request(1));
    assertThat(failureOf(() -> at("job", 2, SHORT).offer(new byte[1])))
        .hasMessageContainingAll("never arrived", "The last read failed", unreadable.toString());

    var offer = offering("job", 2, new byte[] {1});
    waitUntil(() -> Files.exists(at("job", 2, LONG).answer));
    Files.delete(unreadable);
    assertThat(at("job", 2, LONG).fetch(1)).containsExactly(1);
    offer.join();
  }

  @Test
  void aRankThatWaitsLongSaysOnceWhatFor() {
    var messages = new CopyOnWriteArrayList<String>();
    Logger logger = Logger.getLogger(Processes.class.getName());
    logger.setFilter(entry -> !messages.add(entry.getMessage()));
    try {
      assertThat(failureOf(() -> at("job", 3, SHORT).offer(new byte[1])).rank()).isOne();
    } finally {
      logger.setFilter(null);
    }
    assertThat(messages)
        .singleElement()
        .asString()
        .contains("Rank 0 of 3 is waiting for ranks 1, 2", directory.toString(), "srun --pty");
  }

  @Test
  void aMissingDirectoryIsNamed() {
    Path missing = directory.resolve("missing");
    assertThatThrownBy(() -> new FileRendezvous(missing, "job", 2, LONG).fetch(1))
        .isInstanceOf(UncheckedIOException.class)
        .hasMessageContainingAll(missing.toString(), "Choose a directory that exists");
  }

  private FileRendezvous at(String job, int size, Duration timeout) {
    return new FileRendezvous(directory, job, size, timeout);
  }

  private CompletableFuture<byte[]> fetching(String job, int size, int rank) {
    return inBackground(() -> at(job, size, LONG).fetch(rank));
  }

  private CompletableFuture<byte[]> offering(String job, int size, byte[] bytes) {
    return inBackground(
        () -> {
          at(job, size, LONG).offer(bytes);
          return bytes;
        });
  }
}
