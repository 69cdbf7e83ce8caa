package io.github.ulysses4j.cli.console;

import java.io.PrintWriter;
import java.time.Duration;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongSupplier;

/**
 * Shows a run's progress: as one redrawn line on a terminal, and otherwise as lines at growing
 * intervals. Workers only add to a counter, and a background thread prints. It is thread-safe.
 */
public final class Progress implements AutoCloseable {
  private static final Duration TICK = Duration.ofMillis(200);
  private static final int BAR_WIDTH = 12;
  private static final double FIRST_GAP_SECONDS = 1;
  private static final double LONGEST_GAP_SECONDS = 60;

  private final PrintWriter err;
  private final boolean interactive;
  private final LongSupplier nanoTime;
  private final LongAdder done = new LongAdder();
  private String phase = "";
  private double work;
  private long phaseStart;
  private String printed = "";
  private long printedAt;
  private double gapSeconds = FIRST_GAP_SECONDS;
  private int drawnWidth;
  private boolean hasBar;
  private boolean closed;

  /** Makes a display that prints only on {@link #tick}. */
  Progress(PrintWriter err, boolean interactive, LongSupplier nanoTime) {
    this.err = err;
    this.interactive = interactive;
    this.nanoTime = nanoTime;
    this.printedAt = nanoTime.getAsLong();
  }

  /** Starts a display that prints until the caller closes it. */
  public static Progress start(CommandEnvironment env) {
    var progress = new Progress(env.err(), env.interactive(), System::nanoTime);
    Thread.ofPlatform().name("ulysses-progress").daemon().start(progress::keepTicking);
    return progress;
  }

  /** Begins a phase of this much work, or of an unknown amount if that is 0. */
  public synchronized void begin(String phase, double work) {
    this.phase = phase;
    this.work = work;
    hasBar = false;
    phaseStart = nanoTime.getAsLong();
    done.reset();
  }

  /** As {@link #begin}, and on a terminal the line has a bar. */
  public synchronized void beginBar(String phase, double work) {
    begin(phase, work);
    hasBar = interactive;
  }

  /** Changes the phase's text, and keeps its progress. */
  public synchronized void rename(String phase) {
    this.phase = phase;
  }

  /** Erases the progress line, and then runs code that prints. */
  public synchronized void printAside(Runnable print) {
    erase();
    print.run();
  }

  public void advance(long amount) {
    done.add(amount);
  }

  /** Prints if it is time to, and returns whether the display is still open. */
  synchronized boolean tick() {
    if (closed || phase.isEmpty()) {
      return !closed;
    }
    long now = nanoTime.getAsLong();
    String line = line(now);
    if (interactive) {
      redraw(line);
    } else if ((now - printedAt) / 1e9 >= gapSeconds && !line.equals(printed)) {
      err.println(line);
      printed = line;
      printedAt = now;
      gapSeconds = Math.min(1.5 * gapSeconds, LONGEST_GAP_SECONDS);
    }
    err.flush();
    return true;
  }

  private void keepTicking() {
    try {
      do {
        Thread.sleep(TICK);
      } while (tick());
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    }
  }

  private String line(long now) {
    if (work == 0) {
      return phase;
    }
    // The kernel also counts the masked pairs in tiles at a mask's edge, so it can pass 100%.
    double share = Math.min(done.doubleValue() / work, 0.99);
    int filled = (int) Math.round(share * BAR_WIDTH);
    String bar = hasBar ? " [" + "#".repeat(filled) + "-".repeat(BAR_WIDTH - filled) + "]" : "";
    String line = phase + bar + " " + (int) (100 * share) + "%";
    double elapsed = (now - phaseStart) / 1e9;
    return share == 0 ? line : line + ", " + Text.roughTime(elapsed / share - elapsed) + " left";
  }

  private void redraw(String line) {
    err.print("\r" + line + " ".repeat(Math.max(0, drawnWidth - line.length())));
    drawnWidth = line.length();
  }

  /** Erases the line, and prints no more. */
  @Override
  public synchronized void close() {
    closed = true;
    erase();
  }

  private void erase() {
    if (drawnWidth > 0) {
      redraw("");
      err.print('\r');
      err.flush();
    }
  }
}
