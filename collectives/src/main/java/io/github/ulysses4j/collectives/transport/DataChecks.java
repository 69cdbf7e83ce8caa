package io.github.ulysses4j.collectives.transport;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.RowComparison;
import io.github.ulysses4j.memory.internal.RowConstraint;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;

/**
 * One rank's comparisons of data that may be on its GPU, such as the digests of a mask. A kernel
 * makes the comparison there, and writes any violation to a report in pinned memory. The host reads
 * the report at each call and after each of its own waits for the GPU. So the host never waits for
 * a check, and yet never reads a result that was computed after a failed check.
 *
 * <p>The rank's call queue owns it. Any thread may use it.
 */
public final class DataChecks implements AutoCloseable {
  /** The report's i64 words: the check, the row and the bit. Each counts from 1, and 0 is unset. */
  public static final int REPORT_WORDS = 3;

  /**
   * A kind of check.
   *
   * @param problem the error's format, whose arguments are a world rank and a bit's number
   * @param worldRanks the world rank that each row comes from
   */
  public record Check(RowConstraint rule, String problem, List<Integer> worldRanks) {}

  private final Transport world;
  private final TensorArena arena;
  private final Tensor report;

  /** The report's memory, which is read without waiting for the kernels that may write it. */
  private final MemorySegment words;

  private final List<Check> known = new ArrayList<>();
  private boolean closed;

  public DataChecks(Transport world, Device device) {
    this.world = world;
    if (device instanceof CudaDevice gpu && world.size > 1) {
      arena = TensorArena.on(gpu.pinned());
      report = arena.allocate(DType.I64, REPORT_WORDS).fill(0);
    } else {
      arena = TensorArena.on(device);
      report = Tensor.wrap(MemorySegment.ofArray(new long[REPORT_WORDS]), DType.I64, REPORT_WORDS);
    }
    words = report.segment();
  }

  /** Compares contiguous i64 rows: on the CPU at once, and on a GPU when its stream gets there. */
  public void compare(Check check, Tensor rows, long firstBit) {
    RowComparison.run(report, tagOf(check), check.rule(), rows, firstBit);
    if (!(rows.device() instanceof CudaDevice)) {
      Optional<WorldFailure> found = failure();
      if (found.isPresent()) {
        words.fill((byte) 0); // this call reports the violation, so close must not report it again
        throw world.health.fail(found.get()).toException();
      }
    }
  }

  /** Queues a copy of one word, which is 0 unless an earlier comparison has found a violation. */
  public void copyVerdict(Tensor target) {
    target.copyFrom(report.slice(0, 0, 1));
  }

  /** Fails the world and throws, if a comparison has found a violation by now. */
  public void throwIfViolated() {
    Optional<WorldFailure> found = failure();
    if (found.isPresent()) {
      world.checkResults(); // first, because the rows mean nothing if the ranks' calls differ
      throw world.health.fail(found.get()).toException();
    }
  }

  /** Returns the violation that a comparison has found by now, if any. */
  public synchronized Optional<WorldFailure> failure() {
    if (closed || word(0) == 0 || word(1) == 0 || word(2) == 0) {
      return Optional.empty();
    }
    Check check = known.get((int) word(0) - 1);
    int rank = check.worldRanks().get((int) word(1) - 1);
    return Optional.of(
        new WorldFailure(rank, String.format(Locale.ROOT, check.problem(), rank, word(2) - 1)));
  }

  private long word(int index) {
    return words.getAtIndex(JAVA_LONG, index);
  }

  private synchronized int tagOf(Check check) {
    if (!known.contains(check)) {
      known.add(check);
    }
    return known.indexOf(check) + 1;
  }

  @Override
  public synchronized void close() {
    closed = true;
    arena.close();
  }
}
