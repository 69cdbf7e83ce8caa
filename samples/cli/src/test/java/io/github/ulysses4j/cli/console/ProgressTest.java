package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class ProgressTest {
  private static final long SECOND = 1_000_000_000;

  private final StringWriter err = new StringWriter();
  private final AtomicLong clock = new AtomicLong();

  @Test
  void redrawsOneLineOnATerminalAndErasesIt() {
    String line = "forward 25%, 1 min 30 s left";
    var progress = new Progress(new PrintWriter(err), true, clock::get);
    progress.begin("forward", 100);
    progress.advance(25);
    clock.set(30 * SECOND);
    progress.tick();
    progress.close();
    assertThat(progress.tick()).isFalse();
    assertThat(err).hasToString("\r" + line + "\r" + " ".repeat(line.length()) + "\r");
  }

  @Test
  void printsAboutALineAMinuteToALog() {
    try (var progress = new Progress(new PrintWriter(err), false, clock::get)) {
      progress.begin("backward", 3000);
      for (int second = 0; second < 3600; second++) {
        progress.advance(1);
        clock.addAndGet(SECOND);
        progress.tick();
      }
    }
    assertThat(err.toString()).doesNotContain("\r", "100%");
    assertThat(err.toString().lines()).hasSizeBetween(50, 75).allMatch(l -> l.endsWith(" left"));
  }
}
