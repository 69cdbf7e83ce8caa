package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.trace.MeterCounters;
import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.memory.Device;
import java.util.Comparator;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The implementation of a {@link Communicator}, which documents the behaviour: one rank's end of
 * one group. It checks and issues calls, meters them, and owns the group's transport.
 */
public final class GroupEndpoint {
  private static volatile @Nullable Function<Communicator, GroupEndpoint> accessor;

  public final Transport transport;
  public final Device device;
  private final boolean ownsDevice;

  /** The world's endpoint owns the queue, and the endpoints of its splits share it. */
  private final CallQueue queue;

  public final MeterCounters counters;
  private final AtomicBoolean closed = new AtomicBoolean();
  private volatile @Nullable QueuedCall lastCall;
  private long agreements;

  /** Makes the endpoint of a world. */
  public GroupEndpoint(Transport transport, Device device, boolean ownsDevice) {
    this(transport, device, ownsDevice, null);
  }

  private GroupEndpoint(
      Transport transport, Device device, boolean ownsDevice, @Nullable GroupEndpoint parent) {
    this.transport = transport;
    this.device = device;
    this.ownsDevice = ownsDevice;
    this.queue = parent == null ? new CallQueue(transport, device) : parent.queue;
    this.counters = new MeterCounters(parent == null ? null : parent.counters);
  }

  /** {@link Communicator} calls this as it is initialised, so that it needs no public getter. */
  public static void setAccessor(Function<Communicator, GroupEndpoint> getter) {
    accessor = getter;
  }

  public static GroupEndpoint of(Communicator group) {
    return Objects.requireNonNull(accessor).apply(group);
  }

  public RankTimeline timeline() {
    return queue.timeline;
  }

  /** Issues a call that moves data. The consumer writes the call's program, on this thread. */
  public Handle issue(Consumer<CallProgram> writer) {
    return issue(false, writer);
  }

  /** Issues a call that moves no payload, so that the whole wait for it is metered as idle time. */
  public Handle issueCheck(Consumer<CallProgram> writer) {
    return issue(true, writer);
  }

  /** Counts one more agreement on data, and returns the count, which is equal on all ranks. */
  public long countAgreement() {
    return ++agreements;
  }

  public GroupEndpoint split(int color, int key) {
    int[] table = new int[2 * transport.size];
    issueCheck(op -> CollectivePrograms.gatherSplit(op, color, key, table)).await();
    int[] members =
        IntStream.range(0, transport.size)
            .filter(rank -> table[2 * rank] == color)
            .boxed()
            .sorted(Comparator.comparingInt(rank -> table[2 * rank + 1]))
            .mapToInt(Integer::intValue)
            .toArray();
    return new GroupEndpoint(transport.split(members), device, false, this);
  }

  public void synchronize() {
    queue.drain();
    timeline().update();
    checkHealthy();
  }

  public void checkHealthy() {
    queue.report(
        () -> {
          transport.checkHealthy();
          queue.dataChecks.throwIfViolated();
        });
  }

  public RankFailedException abort(Throwable cause) {
    WorldFailure failure = transport.abort(Objects.requireNonNull(cause, "cause"));
    queue.markReported();
    return failure.toException();
  }

  public boolean isClosed() {
    return closed.get();
  }

  public void checkOpen() {
    if (isClosed()) {
      throw new IllegalStateException(
          "The communicator of rank %d of %d is closed. Keep it open until its last call."
              .formatted(transport.rank, transport.size));
    }
  }

  public void close() {
    if (!closed.compareAndSet(false, true)) {
      return;
    }
    QueuedCall last = lastCall;
    Optional<RankFailedException> unreported = Optional.empty();
    if (transport.group.isWorld()) {
      unreported = queue.close();
    } else if (last != null) {
      last.awaitQuietly();
    }
    transport.close();
    if (ownsDevice) {
      device.close();
    }
    if (unreported.isPresent()) {
      throw unreported.get();
    }
  }

  private Handle issue(boolean waitIsIdle, Consumer<CallProgram> writer) {
    checkOpen();
    checkHealthy();
    var program = new CallProgram(transport, device, queue.dataChecks);
    QueuedCall call;
    try {
      writer.accept(program);
      call = queue.submit(program, counters, waitIsIdle);
    } catch (Throwable e) {
      abort(e);
      program.close();
      throw e;
    }
    lastCall = call;
    counters.add(new MeterCounters.Totals(1, program.bytes, program.auxiliaryBytes, 0, 0, 0));
    return call;
  }
}
