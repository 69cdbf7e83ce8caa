package io.github.ulysses4j.collectives.transport.thread;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.collectives.transport.GpuChannel;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.StallMessages;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.thread.PostedRound.MatchedViews;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Stream;

/**
 * Where ranks that are threads of one process meet. Each rank posts one round at a time. Sends are
 * matched with receives under one lock, and {@link BatchMover} then moves them outside the lock.
 * Ranks here are world ranks.
 *
 * <p>The ranks' transports share it, and it holds nothing to close. Any thread may use it.
 */
public final class ThreadWorld {
  final List<Device> devices;
  private final Duration timeout;
  private final GroupMeeting everyone;
  final WorldHealth health;
  private final List<? extends GpuChannel> channels;

  private final ReentrantLock lock = new ReentrantLock();
  private final List<Condition> wakeUps;
  private final Map<Integer, PostedRound> current = new HashMap<>();
  private final Map<String, GroupMeeting> splits = new ConcurrentHashMap<>();
  private final long[] pastPeerWaitNanos;

  /** The channels are by rank. With none, each receiver copies from its senders' views. */
  public ThreadWorld(
      List<Device> devices,
      Duration timeout,
      WorldHealth health,
      List<? extends GpuChannel> channels) {
    this.devices = devices;
    this.timeout = timeout;
    this.health = health;
    this.channels = channels;
    this.everyone = new GroupMeeting(GroupMembers.world(devices.size()));
    this.wakeUps = Stream.generate(lock::newCondition).limit(devices.size()).toList();
    this.pastPeerWaitNanos = new long[devices.size()];
    if (channels.isEmpty()) {
      BatchMover.grantPeerAccess(devices);
    }
    health.onFailure(this::wakeAll);
  }

  /** Returns a rank's connection to the whole world. Closing it closes the rank's channel. */
  public Transport connect(int rank) {
    return new ThreadTransport(
        this, everyone, rank, channels.isEmpty() ? null : channels.get(rank));
  }

  /** Returns the one meeting of a split, which the first member that asks for it makes. */
  GroupMeeting meetingOf(GroupMembers split) {
    return splits.computeIfAbsent(split.name(), _ -> new GroupMeeting(split));
  }

  /**
   * Records that a rank will post nothing more in a group, and fails the world if a round awaits it
   * there.
   */
  void leave(GroupMeeting meeting, int rank) {
    lock.lock();
    try {
      meeting.departed.set(rank);
      if (meeting.departed.cardinality() == meeting.members.size()) {
        splits.remove(meeting.members.name());
      }
      current.values().forEach(posted -> failIfAbandoned(posted, rank));
    } finally {
      lock.unlock();
    }
  }

  long peerWaitNanos(int rank) {
    lock.lock();
    try {
      PostedRound posted = current.get(rank);
      return pastPeerWaitNanos[rank] + (posted == null ? 0 : posted.peerWaitNanos());
    } finally {
      lock.unlock();
    }
  }

  /** See {@link Transport.PreparedRound#run}. */
  void transfer(PostedRound posted) {
    lock.lock();
    try {
      health.check();
      post(posted);
      finish(posted);
    } catch (InterruptedException | RuntimeException | Error e) {
      throw health.fail(WorldFailure.thrownBy(posted.rank, e)).toException();
    } finally {
      retire(posted);
      lock.unlock();
    }
  }

  private void post(PostedRound posted) {
    current.put(posted.rank, posted);
    if (posted.round.isGroupWide()) {
      gather(posted);
    } else {
      for (int peer : posted.peers()) {
        PostedRound other = current.get(peer);
        if (other != null && other.meeting == posted.meeting && !other.round.isGroupWide()) {
          pair(posted, other);
        }
      }
      batchIfReady(posted);
    }
    for (int peer : posted.awaited.stream().toArray()) {
      failIfAbandoned(posted, peer);
    }
    health.check();
    check(DeadlockDetector.findCycle(posted, current));
  }

  /** The last rank to arrive compares all calls, so nothing moves unless all of them agree. */
  private void gather(PostedRound posted) {
    List<PostedRound> arrived = posted.meeting.arrived;
    arrived.add(posted);
    boolean complete = arrived.size() == posted.meeting.members.size();
    if (complete) {
      Map<Integer, PostedRound> byRank = new TreeMap<>();
      arrived.forEach(member -> byRank.put(member.rank, member));
      check(GroupMeeting.compare(byRank));
      for (PostedRound member : arrived) {
        member.peers().forEach(peer -> member.accept(Objects.requireNonNull(byRank.get(peer))));
        wake(member);
      }
    }
    for (PostedRound member : arrived) {
      member.markArrived(posted.rank);
      posted.markArrived(member.rank);
    }
    if (complete) {
      arrived.forEach(this::batchIfReady);
      arrived.clear();
    }
  }

  private void pair(PostedRound posted, PostedRound other) {
    if (!other.awaited.get(posted.rank)) {
      return;
    }
    check(posted.firstMismatchedSend(other).map(it -> it.blame(posted.rank, posted.describe())));
    check(other.firstMismatchedSend(posted).map(it -> it.blame(other.rank, other.describe())));
    posted.accept(other);
    other.accept(posted);
    if (posted.mailbox(other.rank).isEmpty()) {
      posted.markArrived(other.rank);
    }
    if (other.mailbox(posted.rank).isEmpty()) {
      other.markArrived(posted.rank);
    }
    wake(other);
  }

  private void finish(PostedRound posted) throws InterruptedException {
    long timeoutNanos = TimeUnit.NANOSECONDS.convert(timeout);
    long pollNanos = Math.clamp(timeoutNanos / 8, 1_000_000, 1_000_000_000); // 1 ms to 1 s
    long seen = progress(posted);
    long seenAt = System.nanoTime();
    while (!posted.isFinished()) {
      health.check();
      List<MatchedViews> batch = posted.beginBatch();
      if (batch != null) {
        move(posted, batch);
      } else if (posted.lingerNanos() <= 0) {
        batch(posted.linkedRounds());
      } else {
        long latest = posted.awaited.isEmpty() ? seen : progress(posted);
        seenAt = latest == seen ? seenAt : System.nanoTime();
        seen = latest;
        if (!posted.awaited.isEmpty() && System.nanoTime() - seenAt >= timeoutNanos) {
          health.fail(DeadlockDetector.timeout(posted, current, timeout));
        } else {
          wakeUps.get(posted.rank).awaitNanos(Math.min(pollNanos, posted.lingerNanos()));
        }
      }
    }
  }

  /**
   * Copies can start at once. A channel needs both ends to launch, so rounds that are linked by
   * matches get their batches in one step. Every rank then launches in one global order, and no
   * kernel waits for a rank that has not arrived.
   */
  private void batchIfReady(PostedRound posted) {
    List<PostedRound> linked = posted.linkedRounds();
    if (channels.isEmpty() || !PostedRound.awaitOutsider(linked)) {
      batch(linked);
    }
  }

  private void batch(List<PostedRound> linked) {
    for (PostedRound posted : linked) {
      posted.closeBatch(!channels.isEmpty());
      wake(posted);
    }
  }

  private void move(PostedRound posted, List<MatchedViews> batch) {
    boolean succeeded = false;
    lock.unlock();
    try {
      if (channels.isEmpty()) {
        BatchMover.copy(posted, batch);
      } else {
        BatchMover.launch(posted, batch, channels.get(posted.rank), timeout);
      }
      succeeded = true;
    } catch (RuntimeException e) {
      // A lease cannot keep memory that the caller wrapped open, so a sender may have closed it.
      Optional<MatchedViews> closed =
          posted.incoming(batch).stream().filter(match -> !match.source().isOpen()).findFirst();
      health.fail(WorldFailure.thrownBy(closed.map(MatchedViews::sender).orElse(posted).rank, e));
    } finally {
      lock.lock();
      posted.endBatch(batch, succeeded);
      for (MatchedViews match : batch) {
        if (match.sender().isFinished() || health.hasFailed() || !succeeded) {
          wake(match.sender());
        }
      }
    }
  }

  /** Waits until no peer reads the round's views. After a failure, no new batch begins. */
  private void retire(PostedRound posted) {
    while (posted.isBeingRead()) {
      wakeUps.get(posted.rank).awaitUninterruptibly();
    }
    pastPeerWaitNanos[posted.rank] += posted.peerWaitNanos();
    current.remove(posted.rank);
  }

  private void failIfAbandoned(PostedRound posted, int peer) {
    if (posted.awaited.get(peer)
        && (posted.meeting.departed.get(peer) || everyone.departed.get(peer))) {
      health.fail(StallMessages.departure(peer, posted.rank, posted.describe()));
    }
  }

  private void check(Optional<WorldFailure> found) {
    if (found.isPresent()) {
      throw health.fail(found.get()).toException();
    }
  }

  private void wake(PostedRound posted) {
    wakeUps.get(posted.rank).signal();
  }

  private void wakeAll() {
    lock.lock();
    try {
      wakeUps.forEach(Condition::signal);
    } finally {
      lock.unlock();
    }
  }

  /** Returns a count that changes when any rank works or a peer arrives. Nothing signals that. */
  private long progress(PostedRound posted) {
    return devices.stream().mapToLong(it -> INTERNALS.completedItems(it.workers())).sum()
        - posted.awaited.cardinality();
  }
}
