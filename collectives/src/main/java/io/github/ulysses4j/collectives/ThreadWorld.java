package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.internal.Siblings;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Stream;

/**
 * Where ranks that are threads of one process meet. Each rank posts one round at a time; sends are
 * matched with receives under one lock, and each rank's {@link Carrier} then moves them without it.
 * Ranks here are world ranks.
 *
 * <p>The ranks' transports share it, and it holds nothing to close. Any thread may use it.
 */
final class ThreadWorld {
  private final List<Device> devices;
  private final Duration timeout;
  private final Group everyone;
  private final Transport.Kind kind;
  private final Health health = new Health();
  private final List<Carrier> carriers;

  private final ReentrantLock lock = new ReentrantLock();
  private final List<Condition> wakeUps;
  private final Map<Integer, Posting> current = new HashMap<>();
  private final Map<String, Group> splits = new HashMap<>();
  private final long[] pastPeerWaitNanos;

  ThreadWorld(List<Device> devices, Duration timeout) {
    this(devices, timeout, Transport.Kind.THREADS);
  }

  ThreadWorld(List<Device> devices, Duration timeout, Transport.Kind kind) {
    this.kind = kind;
    this.devices = devices;
    this.timeout = timeout;
    this.everyone = Group.world(devices.size());
    this.wakeUps = Stream.generate(lock::newCondition).limit(devices.size()).toList();
    this.pastPeerWaitNanos = new long[devices.size()];
    this.carriers =
        kind.usesNccl()
            ? NcclCarrier.connect(devices, health, timeout)
            : CopyCarrier.connect(devices);
    health.onFailure(this::wakeAll);
  }

  Transport.Kind kind() {
    return kind;
  }

  Carrier carrier(int rank) {
    return carriers.get(rank);
  }

  int size() {
    return devices.size();
  }

  Device device(int rank) {
    return devices.get(rank);
  }

  Group everyone() {
    return everyone;
  }

  /** Returns the one instance of a group, which the first of its members to ask makes. */
  Group group(String name, int[] members) {
    lock.lock();
    try {
      return splits.computeIfAbsent(name, _ -> new Group(name, members));
    } finally {
      lock.unlock();
    }
  }

  /** Records that a rank will post nothing more in a group, and fails whoever needs it to. */
  void leave(Group group, int rank) {
    lock.lock();
    try {
      group.leave(rank);
      if (group.isDeserted()) {
        splits.remove(group.name());
      }
      current.values().forEach(posting -> failIfAbandoned(posting, rank));
    } finally {
      lock.unlock();
    }
  }

  /** Fails the world unless it has failed before, and returns its first failure. */
  Failure fail(Failure cause) {
    return health.fail(cause);
  }

  /** Runs a short action that does not block, when the world fails. */
  void onFailure(Runnable action) {
    health.onFailure(action);
  }

  boolean hasFailed() {
    return health.hasFailed();
  }

  void checkHealthy() {
    health.check();
  }

  long peerWaitNanos(int rank) {
    lock.lock();
    try {
      Posting posting = current.get(rank);
      return pastPeerWaitNanos[rank] + (posting == null ? 0 : posting.peerWaitNanos());
    } finally {
      lock.unlock();
    }
  }

  /** See {@link Transport#transfer}. */
  void transfer(Posting posting) {
    lock.lock();
    try {
      checkHealthy();
      post(posting);
      finish(posting);
    } catch (InterruptedException | RuntimeException | Error e) {
      throw fail(Failure.thrownBy(posting.rank, e)).toException();
    } finally {
      retire(posting);
      lock.unlock();
    }
  }

  private void post(Posting posting) {
    current.put(posting.rank, posting);
    if (posting.round.isGroupWide()) {
      gather(posting);
    } else {
      for (int peer : posting.peers()) {
        Posting other = current.get(peer);
        if (other != null && other.group == posting.group && !other.round.isGroupWide()) {
          pair(posting, other);
        }
      }
      batchIfReady(posting);
    }
    for (int peer : posting.awaited()) {
      failIfAbandoned(posting, peer);
    }
    checkHealthy();
    check(Stalls.deadlock(posting, current));
  }

  /** The last rank to arrive compares all calls, so nothing moves unless all of them agree. */
  private void gather(Posting posting) {
    List<Posting> gathered = posting.group.gathered();
    gathered.add(posting);
    boolean complete = gathered.size() == posting.group.size();
    if (complete) {
      Map<Integer, Posting> byRank = new TreeMap<>();
      gathered.forEach(member -> byRank.put(member.rank, member));
      check(Disagreements.inCollective(byRank));
      for (Posting member : gathered) {
        member.peers().forEach(peer -> member.accept(Objects.requireNonNull(byRank.get(peer))));
        wake(member);
      }
    }
    for (Posting member : gathered) {
      member.markArrived(posting.rank);
      posting.markArrived(member.rank);
    }
    if (complete) {
      gathered.forEach(this::batchIfReady);
      gathered.clear();
    }
  }

  private void pair(Posting posting, Posting other) {
    if (!other.awaits(posting.rank)) {
      return;
    }
    check(Disagreements.inExchange(posting, other));
    check(Disagreements.inExchange(other, posting));
    posting.accept(other);
    other.accept(posting);
    if (posting.mailbox(other.rank).isEmpty()) {
      posting.markArrived(other.rank);
    }
    if (other.mailbox(posting.rank).isEmpty()) {
      other.markArrived(posting.rank);
    }
    wake(other);
  }

  private void finish(Posting posting) throws InterruptedException {
    var watchdog = new ProgressTimer(timeout, () -> completedItems() - posting.awaitedCount());
    while (!posting.isFinished()) {
      checkHealthy();
      List<Match> batch = posting.beginBatch();
      if (batch != null) {
        carry(posting, batch);
      } else if (posting.lingerNanos() <= 0) {
        batch(Batches.linkedTo(posting));
      } else if (posting.awaitedCount() > 0 && watchdog.hasExpired()) {
        fail(Stalls.timeout(posting, current, timeout));
      } else {
        long pause = Math.min(watchdog.pauseNanos(), posting.lingerNanos());
        wakeUps.get(posting.rank).awaitNanos(pause);
      }
    }
  }

  private void batchIfReady(Posting posting) {
    List<Posting> linked = Batches.linkedTo(posting);
    if (!kind.usesNccl() || !Batches.canGrow(linked)) {
      batch(linked);
    }
  }

  private void batch(List<Posting> linked) {
    for (Posting posting : linked) {
      posting.closeBatch(kind.usesNccl());
      wake(posting);
    }
  }

  private void carry(Posting posting, List<Match> batch) {
    boolean succeeded = false;
    lock.unlock();
    try {
      carriers.get(posting.rank).carry(posting, batch);
      succeeded = true;
    } catch (RuntimeException e) {
      // A lease cannot hold a caller's own memory open, so a sender may have closed it.
      Optional<Match> closed =
          posting.incoming(batch).stream().filter(match -> !match.source().isOpen()).findFirst();
      fail(Failure.thrownBy(closed.map(Match::sender).orElse(posting).rank, e));
    } finally {
      lock.lock();
      posting.endBatch(batch, succeeded);
      for (Match match : batch) {
        if (match.sender().isFinished() || hasFailed() || !succeeded) {
          wake(match.sender());
        }
      }
    }
  }

  /** No batch begins once the world has failed, so this waits only for those under way. */
  private void retire(Posting posting) {
    while (posting.isBeingRead()) {
      wakeUps.get(posting.rank).awaitUninterruptibly();
    }
    pastPeerWaitNanos[posting.rank] += posting.peerWaitNanos();
    current.remove(posting.rank);
  }

  private void failIfAbandoned(Posting posting, int peer) {
    if (posting.awaits(peer) && (posting.group.hasLeft(peer) || everyone.hasLeft(peer))) {
      fail(Stalls.departure(posting, peer));
    }
  }

  private void check(Optional<Failure> found) {
    if (found.isPresent()) {
      throw fail(found.get()).toException();
    }
  }

  private void wake(Posting posting) {
    wakeUps.get(posting.rank).signal();
  }

  private void wakeAll() {
    lock.lock();
    try {
      wakeUps.forEach(Condition::signal);
    } finally {
      lock.unlock();
    }
  }

  private long completedItems() {
    long items = 0;
    for (Device device : devices) {
      items += Siblings.MEMORY.completedItems(device.workers());
    }
    return items;
  }
}
