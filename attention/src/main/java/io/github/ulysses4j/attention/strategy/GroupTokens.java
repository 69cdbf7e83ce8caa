package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.shape.TokenRange;
import java.util.ArrayList;
import java.util.List;

/**
 * The query or key positions that each member of a group holds. A member holds the tokens of {@code
 * ranksEach} consecutive ranks of the layout. Every method takes constant time.
 */
public record GroupTokens(TokenLayout layout, int firstRank, int members, int ranksEach) {
  /** Returns a member's ranges in rising order. None is empty. */
  List<TokenRange> of(int member) {
    if (ranksEach > 1) {
      return joined(member, member + 1);
    }
    List<TokenRange> ranges = TokenRange.of(layout, firstRank + member);
    ranges.removeIf(range -> range.length() == 0);
    return ranges;
  }

  long count(int member) {
    return count(member, member + 1);
  }

  private long count(int from, int to) {
    List<TokenRange> ranges = joined(from, to);
    return ranges.isEmpty() ? 0 : ranges.getLast().localStart() + ranges.getLast().length();
  }

  /** Returns the largest member's count. Layouts put the longer shards at one end of the group. */
  long largestCount() {
    return Math.max(count(0), count(members - 1));
  }

  long total() {
    return count(0, members);
  }

  /** Returns the ranges of a tensor that holds all members' tokens in the order of the sequence. */
  List<TokenRange> joined() {
    return joined(0, members);
  }

  /** As {@link #joined()}, for the members from {@code from} to before {@code to}. */
  List<TokenRange> joined(int from, int to) {
    var ranges = new ArrayList<TokenRange>(2);
    if (from >= to) {
      return ranges;
    }
    List<TokenRange> first = TokenRange.of(layout, firstRank + from * ranksEach);
    List<TokenRange> last = TokenRange.of(layout, firstRank + to * ranksEach - 1);
    for (int i = 0; i < first.size(); i++) {
      long start = Math.min(first.get(i).start(), last.get(i).start());
      long end = Math.max(first.get(i).end(), last.get(i).end());
      if (!ranges.isEmpty() && ranges.getLast().end() == start) {
        start = ranges.removeLast().start();
      }
      if (start < end) {
        long localStart = ranges.isEmpty() ? 0 : ranges.getFirst().length();
        ranges.add(new TokenRange(start, end - start, localStart));
      }
    }
    return ranges;
  }

  /**
   * Returns where a member's tokens are in the tensor of all {@link #joined} tokens, which has one
   * or two ranges.
   */
  List<TokenRange> inJoined(List<TokenRange> joined, int member) {
    List<TokenRange> ranges = of(member);
    ranges.replaceAll(
        range -> {
          boolean inFirst = range.start() < joined.getFirst().end();
          return (inFirst ? joined.getFirst() : joined.getLast())
              .within(range.start(), range.end());
        });
    return ranges;
  }
}
