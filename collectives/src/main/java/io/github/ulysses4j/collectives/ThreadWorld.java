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
  private final GroupMembers everyone;
  private final Transport.Kind kind;
  private final WorldHealth health = new WorldHealth();
  private final List<Carrier> carriers;

  private final ReentrantLock lock = new ReentrantLock();
  private final List<Condition> wakeUps;
  private final Map<Integer, PostedRound> current = new HashMap<>();
  private final Map<String, GroupMembers> splits = new HashMap<>();
  private final long[] pastPeerWaitNanos;

  ThreadWorld(List<Device> devices, Duration timeout) {
    this(devices, timeout, Transport.Kind.THREADS);
  }

  ThreadWorld(List<Device> devices, Duration timeout, Transport.Kind kind) {
    this.kind = kind;
    this.devices = devices;
    this.timeout = timeout;
    this.everyone = GroupMembers.world(devices.size());
    this.wakeUps = Stream.generate(lock::newCondition).limit(devices.size()).toList();
    this.pastPeerWaitNanos = new long[devices.size()];
    this.carriers =
        kind.usesNccl()
            ? NcclCarrier.connect(devices, health, timeout)
            : BatchMover.connect(devices);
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

  GroupMembers everyone() {
    return everyone;
  }

  /** Returns the one instance of a group, which the first of its members to ask makes. */
  GroupMembers group(String name, int[] members) {
    lock.lock();
    try {
      return splits.computeIfAbsent(name, _ -> new GroupMembers(name, members));
    } finally {
      lock.unlock();
    }
  }

  /** Records that a rank will post nothing more in a group, and fails whoever needs it to. */
  void leave(GroupMembers group, int rank) {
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
  WorldFailure fail(WorldFailure cause) {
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
      PostedRound posting = current.get(rank);
      return pastPeerWaitNanos[rank] + (posting == null ? 0 : posting.peerWaitNanos());
    } finally {
      lock.unlock();
    }
  }

  /** See {@link Transport#transfer}. */
  void transfer(PostedRound posting) {
    lock.lock();
    try {
      checkHealthy();
      post(posting);
      finish(posting);
    } catch (InterruptedException | RuntimeException | Error e) {
      throw fail(WorldFailure.thrownBy(posting.rank, e)).toException();
    } finally {
      retire(posting);
      lock.unlock();
    }
  }

  private void post(PostedRound posting) {
    current.put(posting.rank, posting);
    if (posting.round.isGroupWide()) {
      gather(posting);
    } else {
      for (int peer : posting.peers()) {
        PostedRound other = current.get(peer);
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
    check(StallMessages.deadlock(posting, current));
  }

  /** The last rank to arrive compares all calls, so nothing moves unless all of them agree. */
  private void gather(PostedRound posting) {
    List<PostedRound> gathered = posting.group.gathered();
    gathered.add(posting);
    boolean complete = gathered.size() == posting.group.size();
    if (complete) {
      Map<Integer, PostedRound> byRank = new TreeMap<>();
      gathered.forEach(member -> byRank.put(member.rank, member));
      check(MismatchChecker.inCollective(byRank));
      for (PostedRound member : gathered) {
        member.peers().forEach(peer -> member.accept(Objects.requireNonNull(byRank.get(peer))));
        wake(member);
      }
    }
    for (PostedRound member : gathered) {
      member.markArrived(posting.rank);
      posting.markArrived(member.rank);
    }
    if (complete) {
      gathered.forEach(this::batchIfReady);
      gathered.clear();
    }
  }

  private void pair(PostedRound posting, PostedRound other) {
    if (!other.awaits(posting.rank)) {
      return;
    }
    check(MismatchChecker.inExchange(posting, other));
    check(MismatchChecker.inExchange(other, posting));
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

  private void finish(PostedRound posting) throws InterruptedException {
    var watchdog = new ProgressTimeout(timeout, () -> completedItems() - posting.awaitedCount());
    while (!posting.isFinished()) {
      checkHealthy();
      List<MatchedViews> batch = posting.beginBatch();
      if (batch != null) {
        carry(posting, batch);
      } else if (posting.lingerNanos() <= 0) {
        batch(Batches.linkedTo(posting));
      } else if (posting.awaitedCount() > 0 && watchdog.hasExpired()) {
        fail(StallMessages.timeout(posting, current, timeout));
      } else {
        long pause = Math.min(watchdog.pauseNanos(), posting.lingerNanos());
        wakeUps.get(posting.rank).awaitNanos(pause);
      }
    }
  }

  private void batchIfReady(PostedRound posting) {
    List<PostedRound> linked = Batches.linkedTo(posting);
    if (!kind.usesNccl() || !Batches.canGrow(linked)) {
      batch(linked);
    }
  }

  private void batch(List<PostedRound> linked) {
    for (PostedRound posting : linked) {
      posting.closeBatch(kind.usesNccl());
      wake(posting);
    }
  }

  private void carry(PostedRound posting, List<MatchedViews> batch) {
    boolean succeeded = false;
    lock.unlock();
    try {
      carriers.get(posting.rank).carry(posting, batch);
      succeeded = true;
    } catch (RuntimeException e) {
      // A lease cannot hold a caller's own memory open, so a sender may have closed it.
      Optional<MatchedViews> closed =
          posting.incoming(batch).stream().filter(match -> !match.source().isOpen()).findFirst();
      fail(WorldFailure.thrownBy(closed.map(MatchedViews::sender).orElse(posting).rank, e));
    } finally {
      lock.lock();
      posting.endBatch(batch, succeeded);
      for (MatchedViews match : batch) {
        if (match.sender().isFinished() || hasFailed() || !succeeded) {
          wake(match.sender());
        }
      }
    }
  }

  /** No batch begins once the world has failed, so this waits only for those under way. */
  private void retire(PostedRound posting) {
    while (posting.isBeingRead()) {
      wakeUps.get(posting.rank).awaitUninterruptibly();
    }
    pastPeerWaitNanos[posting.rank] += posting.peerWaitNanos();
    current.remove(posting.rank);
  }

  private void failIfAbandoned(PostedRound posting, int peer) {
    if (posting.awaits(peer) && (posting.group.hasLeft(peer) || everyone.hasLeft(peer))) {
      fail(StallMessages.departure(posting, peer));
    }
  }

  private void check(Optional<WorldFailure> found) {
    if (found.isPresent()) {
      throw fail(found.get()).toException();
    }
  }

  private void wake(PostedRound posting) {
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
