package io.github.ulysses4j.transformer.fuzz;

import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;

/** What {@code .ci/fuzz} has Jazzer call. */
public final class Fuzzer {
  /** Inputs have a few KiB. A config of 4,096 layers, the most, takes about 100 MiB to list. */
  private static final long MAX_ALLOCATED = 256L << 20;

  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  private static FuzzTarget parser;
  private static Path folder;

  private Fuzzer() {}

  /** Takes a parser's name, a scratch folder, and the corpus folder, to which it adds the seeds. */
  public static void fuzzerInitialize(String[] arguments) throws IOException {
    parser = FuzzTarget.valueOf(arguments[0].toUpperCase(Locale.ROOT));
    folder = Path.of(arguments[1]);
    List<byte[]> seeds = FuzzSeeds.of(parser);
    for (int i = 0; i < seeds.size(); i++) {
      Files.write(Path.of(arguments[2], "seed-" + i), seeds.get(i));
    }
  }

  public static void fuzzerTestOneInput(byte[] input) throws IOException {
    // The first run may load classes, and instrumenting those allocates too.
    if (allocatedBy(input) > MAX_ALLOCATED) {
      long again = allocatedBy(input);
      if (again > MAX_ALLOCATED) {
        throw new AssertionError(input.length + " bytes made it allocate " + again);
      }
    }
  }

  private static long allocatedBy(byte[] input) throws IOException {
    long before = THREADS.getCurrentThreadAllocatedBytes();
    var _ = parser.refusalOf(input, folder);
    return THREADS.getCurrentThreadAllocatedBytes() - before;
  }
}
