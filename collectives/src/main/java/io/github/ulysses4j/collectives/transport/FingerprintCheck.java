package io.github.ulysses4j.collectives.transport;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * One process's part in checking a group-wide round. It makes the {@link Fingerprint} for each
 * peer, and compares the peers' fingerprints with what this rank expects. Error messages use world
 * ranks. It is immutable, and holds no tensors.
 */
public final class FingerprintCheck {
  private final GroupMembers group;
  private final int rank;
  private final int[] peers;
  private final String call;
  private final String[] sent;
  private final String[] expected;
  private final long balance;

  /** {@code earlier} is added to the balance: a checksum of the rank's earlier exchanges, or 0. */
  public FingerprintCheck(GroupMembers group, int rank, Round round, long earlier) {
    this.group = group;
    this.rank = rank;
    this.peers = IntStream.range(0, group.size()).filter(r -> r != rank).toArray();
    this.call = Fingerprint.callText(group.describe(round));
    this.sent = describeByPeer(round.sends());
    this.expected = describeByPeer(round.receives());
    this.balance =
        Arrays.stream(peers)
            .mapToLong(peer -> hash(rank, peer, sent[peer]) - hash(peer, rank, expected[peer]))
            .reduce(earlier, Long::sum);
  }

  /** Returns the number of peers. The other methods index the peers from 0, skipping this rank. */
  public int count() {
    return peers.length;
  }

  public int worldRank(int index) {
    return group.worldRank(peers[index]);
  }

  public Fingerprint outgoing(int index) {
    return new Fingerprint(call, sent[peers[index]], balance);
  }

  /** Takes the peers' fingerprints in the order of their indices. */
  public Optional<WorldFailure> check(List<Fingerprint> incoming) {
    int self = group.worldRank(rank);
    Map<Integer, String> calls = new TreeMap<>(Map.of(self, call));
    List<MismatchChecker.Mismatch> mismatches = new ArrayList<>();
    for (int i = 0; i < count(); i++) {
      calls.put(worldRank(i), incoming.get(i).call());
      if (!incoming.get(i).views().equals(expected[peers[i]])) {
        String detail =
            "rank %d sends %s, but rank %d receives %s"
                .formatted(worldRank(i), incoming.get(i).views(), self, expected[peers[i]]);
        mismatches.add(new MismatchChecker.Mismatch(worldRank(i), self, detail));
      }
    }
    long total = balance + incoming.stream().mapToLong(Fingerprint::balance).sum();
    return MismatchChecker.check(calls, () -> mismatches)
        .or(() -> total == 0 ? Optional.empty() : Optional.of(mismatchElsewhere()));
  }

  public WorldFailure unreadable(int index) {
    return new WorldFailure(
        worldRank(index),
        ("Rank %d called %s, but rank %d sent it something else, perhaps in an exchange."
                + " Every rank must make the same calls in the same order.")
            .formatted(group.worldRank(rank), call, worldRank(index)));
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
