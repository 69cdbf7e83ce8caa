package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.MismatchChecker;
import io.github.ulysses4j.collectives.transport.MismatchChecker.Mismatch;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;

/**
 * Where the threads of one group gather for a collective. All members share one instance, and the
 * lock of the {@link ThreadWorld} guards it.
 */
final class GroupMeeting {
  final GroupMembers members;

  /** The rounds that wait in a collective for the rest of the group. */
  final List<PostedRound> arrived = new ArrayList<>();

  /** The world ranks that have closed their communicator of this group. */
  final BitSet departed = new BitSet();

  GroupMeeting(GroupMembers members) {
    this.members = members;
  }

  /** Compares the calls and the views of the whole group's rounds, given by world rank. */
  static Optional<WorldFailure> compare(Map<Integer, PostedRound> rounds) {
    Map<Integer, String> calls = new TreeMap<>();
    rounds.forEach((rank, posted) -> calls.put(rank, posted.describe()));
    return MismatchChecker.check(calls, () -> mismatchedViews(rounds));
  }

  private static List<Mismatch> mismatchedViews(Map<Integer, PostedRound> rounds) {
    List<Mismatch> mismatches = new ArrayList<>();
    for (PostedRound posted : rounds.values()) {
      for (int peer : List.copyOf(posted.peers())) {
        PostedRound other = Objects.requireNonNull(rounds.get(peer));
        if (!posted.mailbox(peer).sends().isEmpty()) {
          mismatch(posted, other).ifPresent(mismatches::add);
        }
        // A receive that no send answers would be missed from the sender's side.
        if (other.mailbox(posted.rank).sends().isEmpty()) {
          mismatch(other, posted).ifPresent(mismatches::add);
        }
      }
    }
    return mismatches;
  }

  private static Optional<Mismatch> mismatch(PostedRound sender, PostedRound receiver) {
    int sends = sender.mailbox(receiver.rank).sends().size();
    int receives = receiver.mailbox(sender.rank).receives().size();
    if (sends == receives) {
      return sender.firstMismatchedSend(receiver);
    }
    String detail =
        "rank %d sends %d views, but rank %d receives %d"
            .formatted(sender.rank, sends, receiver.rank, receives);
    return Optional.of(new Mismatch(sender.rank, receiver.rank, detail));
  }
}
