package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Stream;

/**
 * Where ranks that are threads of one process meet. Each rank posts one round at a time; sends are
 * matched with receives under one lock, and the receiver then copies straight from the sender's
 * view without it. Ranks here are world ranks.
 *
 * <p>The ranks' transports share it, and it holds nothing to close. Any thread may use it.
 */
final class ThreadWorld {
  private final List<Device> devices;
  private final Duration timeout;
  private final Group everyone;
  private final CompletableFuture<Failure> failure = new CompletableFuture<>();

  private final ReentrantLock lock = new ReentrantLock();
  private final List<Condition> wakeUps;
  private final Map<Integer, Posting> current = new HashMap<>();
  private final Map<String, Group> splits = new HashMap<>();
  private final long[] pastPeerWaitNanos;

  ThreadWorld(List<Device> devices, Duration timeout) {
    this.devices = devices;
    this.timeout = timeout;
    this.everyone = Group.world(devices.size());
    this.wakeUps = Stream.generate(lock::newCondition).limit(devices.size()).toList();
    this.pastPeerWaitNanos = new long[devices.size()];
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
    lock.lock();
    try {
      if (failure.complete(cause)) {
        wakeUps.forEach(Condition::signal);
      }
      return failure.join();
    } finally {
      lock.unlock();
    }
  }

  /** Runs a short action that does not block, when the world fails. */
  void onFailure(Runnable action) {
    var _ = failure.thenRun(action);
  }

  boolean hasFailed() {
    return failure.isDone();
  }

  void checkHealthy() {
    if (hasFailed()) {
      throw failure.join().toException();
    }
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
    var watchdog = new Watchdog(timeout, () -> completedItems() - posting.awaitedCount());
    while (!posting.isFinished()) {
      checkHealthy();
      Posting.Copy copy = posting.beginCopy();
      if (copy != null) {
        copy(posting, copy);
      } else if (posting.awaitedCount() > 0 && watchdog.hasExpired()) {
        fail(Stalls.timeout(posting, current, timeout));
      } else {
        wakeUps.get(posting.rank).awaitNanos(watchdog.pauseNanos());
      }
    }
  }

  private void copy(Posting receiver, Posting.Copy copy) {
    boolean succeeded = false;
    lock.unlock();
    try {
      Views.copy(copy.target(), copy.source());
      succeeded = true;
    } catch (RuntimeException e) {
      // A lease cannot hold a caller's own memory open, so the sender may have closed it.
      fail(Failure.thrownBy(copy.source().isOpen() ? receiver.rank : copy.sender().rank, e));
    } finally {
      lock.lock();
      receiver.endCopy(copy, succeeded);
      if (copy.sender().isFinished() || hasFailed() || !succeeded) {
        wake(copy.sender());
      }
    }
  }

  /** No copy begins once the world has failed, so this waits only for those under way. */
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

  private long completedItems() {
    long items = 0;
    for (Device device : devices) {
      items += device.workers().completedItems();
    }
    return items;
  }
}
