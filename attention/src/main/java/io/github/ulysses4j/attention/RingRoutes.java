package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Reach.Span;
import io.github.ulysses4j.attention.TokenLayout.Chunk;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/**
 * How far each member's keys travel round a ring. Hop {@code h} brings them to the member {@code h}
 * places after their owner, and carries what that member or a later one can see: of each chunk, the
 * first such key to the last.
 */
final class RingRoutes {
  private final Team team;
  private final List<List<Span>> seenBy;

  RingRoutes(Team team, Reach reach) {
    this.team = team;
    seenBy =
        IntStream.range(0, team.size())
            .mapToObj(
                member -> team.queries().chunks(member).stream().map(reach::keysSeenBy).toList())
            .toList();
  }

  /** Returns the owner's keys that make this hop. */
  List<Chunk> making(int hop, int owner) {
    return team.keys().chunks(owner).stream()
        .map(chunk -> needed(chunk, owner, hop))
        .filter(chunk -> chunk.length() > 0)
        .toList();
  }

  /** Returns the owner's keys for which this hop is the last. */
  List<Chunk> endingWith(int hop, int owner) {
    var ending = new ArrayList<Chunk>();
    for (Chunk chunk : team.keys().chunks(owner)) {
      Chunk here = needed(chunk, owner, hop);
      Chunk onward = needed(chunk, owner, hop + 1);
      if (onward.length() == 0) {
        ending.add(here);
      } else {
        ending.add(here.within(here.start(), onward.start()));
        ending.add(here.within(onward.end(), here.end()));
      }
    }
    ending.removeIf(chunk -> chunk.length() == 0);
    return ending;
  }

  private Chunk needed(Chunk chunk, int owner, int hop) {
    long start = chunk.end();
    long end = chunk.start();
    for (int later = team.size() - 1; later >= hop && end - start < chunk.length(); later--) {
      for (Span span : seenBy.get((owner + later) % team.size())) {
        Chunk seen = span.of(chunk);
        if (seen.length() > 0) {
          start = Math.min(start, seen.start());
          end = Math.max(end, seen.end());
        }
      }
    }
    return chunk.within(start, end);
  }
}
