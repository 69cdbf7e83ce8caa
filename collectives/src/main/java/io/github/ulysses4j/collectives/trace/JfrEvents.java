package io.github.ulysses4j.collectives.trace;

import io.github.ulysses4j.collectives.trace.TraceEvent.Kind;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.function.ObjLongConsumer;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;
import jdk.jfr.Timespan;
import org.jspecify.annotations.Nullable;

/** The events of Flight Recorder. Only {@link JfrGate} may name this class. */
final class JfrEvents {
  @SuppressWarnings("TimeInStaticInitializer") // one offset for all events keeps them in order
  private static final long EPOCH_OFFSET =
      ChronoUnit.NANOS.between(Instant.EPOCH, Instant.now()) - System.nanoTime();

  private JfrEvents() {}

  /**
   * Flight Recorder times an event by the host's clock. So a GPU's event is committed as an
   * instant, and its real times are in its fields.
   */
  static @Nullable ObjLongConsumer<TraceEvent> begin(Kind kind, boolean onGpu, int rank) {
    RankEvent event =
        switch (kind) {
          case COMPUTE -> new Compute();
          case COMMUNICATION -> new Communication();
          case WAIT -> new Wait();
        };
    if (!event.isEnabled()) {
      return null;
    }
    if (!onGpu) {
      event.begin();
    }
    return (traced, hostOffset) -> {
      event.rank = rank;
      event.name = traced.name();
      event.onGpu = traced.onGpu();
      event.startEpochNanos = traced.start() + hostOffset + EPOCH_OFFSET;
      event.elapsed = traced.end() - traced.start();
      if (event instanceof Communication call) {
        call.groupSize = traced.groupSize();
        call.bytesSent = traced.bytesSent();
        call.auxiliaryBytesSent = traced.auxiliaryBytesSent();
      } else if (event instanceof Wait wait) {
        wait.idle = traced.idle();
        wait.transfer = wait.elapsed - wait.idle;
      }
      event.commit();
    };
  }

  @Category("ulysses4j")
  @StackTrace(false)
  abstract static class RankEvent extends Event {
    @Label("Rank")
    int rank;

    @Label("Name")
    String name = "";

    @Label("On GPU")
    boolean onGpu;

    @Label("Start on the Device")
    @Description("Nanoseconds since 1970")
    long startEpochNanos;

    @Label("Time on the Device")
    @Timespan
    long elapsed;
  }

  @Name("ulysses4j.Compute")
  @Label("Compute")
  @Description("A span of a rank's own work")
  static final class Compute extends RankEvent {}

  @Name("ulysses4j.Communication")
  @Label("Communication")
  @Description("A call of a communicator, on its communication thread or stream")
  static final class Communication extends RankEvent {
    @Label("Group Size")
    int groupSize;

    @Label("Bytes Sent")
    @DataAmount
    long bytesSent;

    @Label("Auxiliary Bytes Sent")
    @DataAmount
    long auxiliaryBytesSent;
  }

  @Name("ulysses4j.Wait")
  @Label("Wait")
  @Description("A rank stands still for a call")
  static final class Wait extends RankEvent {
    @Label("Idle for a Slower Rank")
    @Timespan
    long idle;

    @Label("Waiting for the Transfer")
    @Timespan
    long transfer;
  }
}
