package io.github.ulysses4j.collectives.transport.link;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.ArgumentChecks;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.link.LinkEventLoop.Pace;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's end of a world over a {@link Link}, with the thread that makes all calls to the link.
 * That thread runs the rank's rounds, and also answers the peers and sends heartbeats between
 * rounds.
 *
 * <p>The rank's transports share it, and the transport of the world group closes it. Any thread may
 * use it.
 */
final class LinkWorld {
  private static final int SHORTEST_MESSAGE_LIMIT = 64;

  /** How long a failed world waits for a link that has stopped completing anything. */
  private static final long GRACE_NANOS = TimeUnit.SECONDS.toNanos(1);

  // Shared with the channels and the rounds.
  final Link link;
  final Device device;
  final int rank;
  final int size;
  final int maxMessageBytes;
  final WorldHealth health = new WorldHealth();
  final LinkEventLoop loop;
  final Heartbeat heartbeat;
  final ControlBuffers buffers;
  final ClosedSplits closedSplits = new ClosedSplits();

  /** While this is set, the heartbeat reports work in progress. */
  volatile boolean busy;

  private final List<PeerChannel> channels;
  private final Thread thread;
  private final AtomicLong loopIterations = new AtomicLong();

  // Guarded by this.
  private @Nullable LinkRound submitted;
  private long pastPeerWaitNanos;
  private boolean stopped;

  // Used only by the link's thread.
  private @Nullable LinkRound running;
  private boolean closing;
  private long lastEventAt;

  private LinkWorld(Link link, Device device, Duration timeout) {
    this.link = link;
    this.device = device;
    this.rank = link.rank();
    this.size = link.size();
    this.maxMessageBytes = link.maxMessageBytes();
    ArgumentChecks.checkRankAndSize(rank, size);
    if (maxMessageBytes < SHORTEST_MESSAGE_LIMIT) {
      throw new IllegalArgumentException(
          "The link's maxMessageBytes is %d, but it must be at least %d. Let it carry longer messages."
              .formatted(maxMessageBytes, SHORTEST_MESSAGE_LIMIT));
    }
    this.loop = new LinkEventLoop(link);
    this.heartbeat = new Heartbeat(rank, size, timeout);
    this.buffers = new ControlBuffers();

    this.channels =
        IntStream.range(0, size)
            .filter(peer -> peer != rank)
            .mapToObj(peer -> new PeerChannel(this, peer))
            .toList();
    this.thread = ThreadSupport.daemon("link-" + rank, this::work);
  }

  static LinkWorld start(Link link, Device device, Duration timeout) {
    var world = new LinkWorld(link, device, timeout);
    world.health.onFailure(() -> world.loop.post(() -> {}));
    world.thread.start();
    return world;
  }

  PeerChannel channel(int peer) {
    return channels.get(peer < rank ? peer : peer - 1);
  }

  /**
   * Runs a round on the link's thread, and meanwhile some other work on the calling thread. See
   * {@link Transport.PreparedRound#run}.
   */
  void run(LinkRound round, Runnable meanwhile) {
    synchronized (this) {
      if (stopped) {
        throw health.fail(closedIn(round)).toException();
      }
      submitted = round;
    }
    loop.post(() -> begin(round));
    boolean succeeded = true;
    try {
      meanwhile.run();
    } catch (Throwable e) {
      health.fail(WorldFailure.thrownBy(rank, e));
      succeeded = false;
    }
    awaitThread(round::awaitEnd);
    succeeded &= round.succeeded;
    synchronized (this) {
      pastPeerWaitNanos += round.peerWaitNanos();
      submitted = null;
    }
    if (!succeeded) {
      throw health.fail(closedIn(round)).toException();
    }
  }

  synchronized long peerWaitNanos() {
    return pastPeerWaitNanos + (submitted == null ? 0 : submitted.peerWaitNanos());
  }

  /** Tells the other members of a split that this rank will make no more calls in it. */
  void leave(GroupMembers group) {
    var closed = new ControlMessage.SplitClosed(Fingerprint.hash(group.name()), group.size());
    loop.post(
        () -> {
          closedSplits.add(closed, rank);
          group.worldRanks().stream()
              .filter(peer -> peer != rank)
              .forEach(peer -> channel(peer).sendControl(closed));
        });
  }

  /** Says goodbye to the peers, and waits for the answers, which come even while they compute. */
  void close() {
    boolean interrupted = Thread.interrupted(); // an earlier interrupt must not fail the peers
    try {
      loop.post(() -> closing = true);
      awaitThread(thread::join);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private interface TimedWait {
    boolean endsWithin(Duration time) throws InterruptedException;
  }

  /**
   * Waits for the link's thread. If that thread is stuck in a call to the link, it cannot notice
   * the timeout itself, so this fails the world. This counts polls and not elapsed time, so that a
   * long pause of the whole process counts as only one poll.
   */
  private void awaitThread(TimedWait wait) {
    Duration pollInterval = Duration.ofNanos(heartbeat.tickNanos());
    long maxPolls = Math.max(GRACE_NANOS, heartbeat.timeoutNanos) / pollInterval.toNanos();
    ThreadSupport.despiteInterrupts(
        () -> {
          long seen = loopIterations.get();
          for (long polls = 0; !wait.endsWithin(pollInterval); polls++) {
            long latest = loopIterations.get();
            if (latest != seen) {
              seen = latest;
              polls = 0;
            } else if (polls > maxPolls) {
              health.fail(
                  new WorldFailure(
                      rank,
                      ("Rank %d's link has not returned from a call within the timeout."
                              + " Its send and receive must not wait for the peer: return a stage, and complete it later.")
                          .formatted(rank)));
              thread.interrupt();
              return;
            }
          }
        },
        e -> health.fail(WorldFailure.thrownBy(rank, e)));
  }

  private void begin(LinkRound round) {
    running = round;
    heartbeat.beginRound();
    if (!health.hasFailed()) {
      round.offer();
    }
  }

  private void work() {
    try {
      channels.forEach(PeerChannel::receiveHeader);
      while (step()) {
        loop.await(pace(), heartbeat.tickNanos());
      }
    } catch (Throwable e) {
      health.fail(WorldFailure.thrownBy(rank, e));
    } finally {
      stop();
    }
  }

  /** Returns false once there is nothing more to wait for. */
  private boolean step() {
    boolean beatDue = heartbeat.tick(INTERNALS.completedItems(device.workers()), busy);
    loopIterations.incrementAndGet();
    for (Runnable event = loop.next(); event != null; event = loop.next()) {
      lastEventAt = heartbeat.now();
      loopIterations.incrementAndGet();
      failOnThrow(event);
    }
    LinkRound round = running;
    if (round != null) {
      failOnThrow(() -> advance(round, beatDue));
      if (health.hasFailed() && running != null && !round.hasChunksInFlight()) {
        end(round, false);
      }
    }
    WorldFailure failure = health.failure();
    if (failure == null && !closing) {
      if (beatDue) {
        channels.forEach(PeerChannel::sendHeartbeat);
      }
      return true;
    }
    var goodbye = new ControlMessage.Goodbye(failure);
    for (PeerChannel channel : channels) {
      channel.sendControl(goodbye);
      channel.discardAnnounced();
    }
    long waitNanos = failure == null ? Math.max(GRACE_NANOS, heartbeat.timeoutNanos) : GRACE_NANOS;
    return !haveAllEnded() && heartbeat.now() - lastEventAt < waitNanos;
  }

  private void advance(LinkRound round, boolean checkTimeout) {
    if (closing) {
      health.fail(closedIn(round));
    }
    if (round.advance()) {
      end(round, true);
    } else if (checkTimeout) {
      List<Integer> open =
          channels.stream().filter(PeerChannel::isOpen).map(each -> each.peer).toList();
      heartbeat.timedOut(round.call, round.awaited(), open).ifPresent(health::fail);
    }
  }

  private void end(LinkRound round, boolean succeeded) {
    running = null;
    heartbeat.endRound();
    round.end(succeeded);
  }

  private Pace pace() {
    if (running == null) {
      return closing ? Pace.WAITING : Pace.RESTING;
    }
    return running.isMoving() ? Pace.MOVING : Pace.WAITING;
  }

  private void stop() {
    if (!haveAllEnded()) {
      failOnThrow(link::cancel);
    }
    if (link instanceof PolledLink polled) {
      failOnThrow(polled::end);
    }
    synchronized (this) {
      stopped = true;
      if (submitted != null) {
        submitted.end(false);
      }
    }
    buffers.release();
  }

  private boolean haveAllEnded() {
    return channels.stream().allMatch(PeerChannel::hasEnded);
  }

  private void failOnThrow(Runnable work) {
    try {
      work.run();
    } catch (Throwable e) {
      health.fail(WorldFailure.thrownBy(rank, e));
    }
  }

  private WorldFailure closedIn(LinkRound round) {
    return new WorldFailure(rank, "Rank %d left the world during %s.".formatted(rank, round.call));
  }
}
