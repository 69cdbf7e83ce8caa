package io.github.ulysses4j.collectives;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * One rank's side of the comparison of a group-wide round: the {@link Fingerprint} for each peer,
 * and the verdict on theirs. Messages use world ranks. It is immutable, and holds no tensors.
 */
final class FingerprintCheck {
  private final GroupMembers group;
  private final int rank;
  private final int[] peers;
  private final String call;
  private final String[] sent;
  private final String[] expected;
  private final long balance;

  FingerprintCheck(GroupMembers group, int rank, Round round) {
    this(group, rank, round, 0);
  }

  /** {@code earlier} is the balance of the rank's {@link ExchangeChecksum}. */
  FingerprintCheck(GroupMembers group, int rank, Round round, long earlier) {
    this.group = group;
    this.rank = rank;
    this.peers = IntStream.range(0, group.size()).filter(r -> r != rank).toArray();
    this.call = Fingerprint.callText(round.call() + group.where());
    this.sent = describeByPeer(round.sends());
    this.expected = describeByPeer(round.receives());
    this.balance =
        Arrays.stream(peers)
            .mapToLong(peer -> hash(rank, peer, sent[peer]) - hash(peer, rank, expected[peer]))
            .reduce(earlier, Long::sum);
  }

  /** Returns the number of peers. The other methods number them from 0, without this rank. */
  int count() {
    return peers.length;
  }

  int worldRank(int index) {
    return group.worldRank(peers[index]);
  }

  Fingerprint outgoing(int index) {
    return new Fingerprint(call, sent[peers[index]], balance);
  }

  Optional<WorldFailure> judge(List<Fingerprint> incoming) {
    Map<Integer, String> calls = new TreeMap<>(Map.of(group.worldRank(rank), call));
    for (int i = 0; i < count(); i++) {
      calls.put(worldRank(i), incoming.get(i).call());
    }
    return MismatchChecker.inCalls(calls).or(() -> judgeViews(incoming));
  }

  WorldFailure unreadable(int index) {
    return new WorldFailure(
        worldRank(index),
        ("Rank %d called %s, but rank %d sent it something else, perhaps in an exchange."
                + " Every rank must make the same calls in the same order.")
            .formatted(group.worldRank(rank), call, worldRank(index)));
  }

  private Optional<WorldFailure> judgeViews(List<Fingerprint> incoming) {
    int self = group.worldRank(rank);
    List<Integer> atOdds = new ArrayList<>();
    long total = balance;
    for (int i = 0; i < count(); i++) {
      total += incoming.get(i).balance();
      if (!incoming.get(i).views().equals(expected[peers[i]])) {
        atOdds.add(i);
      }
    }
    if (atOdds.isEmpty()) {
      return total == 0 ? Optional.empty() : Optional.of(mismatchElsewhere());
    }
    int first = atOdds.getFirst();
    int sender = worldRank(first);
    String detail =
        "rank %d sends %s, but rank %d receives %s"
            .formatted(sender, incoming.get(first).views(), self, expected[peers[first]]);
    return Optional.of(
        atOdds.size() > 1
            ? MismatchChecker.inViews(self, sender, call, detail)
            : MismatchChecker.inViews(sender, self, call, detail));
  }

  private WorldFailure mismatchElsewhere() {
    return new WorldFailure(
        WorldFailure.UNKNOWN_RANK,
        ("The ranks disagree in %s: a send and its receive differ in shape or type."
                + " The exception on the receiving rank shows both. If no rank's does, they are"
                + " those of an earlier exchange, whose data was wrong.")
            .formatted(call));
  }

  private String[] describeByPeer(List<Transfer> transfers) {
    String[] texts = new String[group.size()];
    Arrays.fill(texts, "nothing");
    transfers.stream()
        .collect(
            Collectors.groupingBy(
                Transfer::peer,
                Collectors.mapping(each -> each.view().toString(), Collectors.joining(" and "))))
        .forEach((peer, views) -> texts[peer] = Fingerprint.viewsText(views));
    return texts;
  }

  private static long hash(int from, int to, String views) {
    return Fingerprint.hash(from + ">" + to + ":" + views);
  }
}
