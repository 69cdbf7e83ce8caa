package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** Which positions each member of a team holds, of the queries or of the keys. */
final class Tokens {
  private final List<List<Chunk>> byMember;
  private final List<Chunk> joined = new ArrayList<>();

  Tokens(int members, IntFunction<List<Chunk>> chunksOf) {
    byMember =
        IntStream.range(0, members)
            .mapToObj(
                member -> chunksOf.apply(member).stream().filter(c -> c.length() > 0).toList())
            .toList();
    byMember.stream()
        .flatMap(List::stream)
        .sorted(Comparator.comparingLong(Chunk::start))
        .forEachOrdered(this::join);
  }

  /** Returns the tokens of consecutive ranks. */
  static Tokens of(TokenLayout layout, int firstRank, int ranks) {
    return new Tokens(ranks, member -> layout.chunks(firstRank + member));
  }

  private void join(Chunk next) {
    if (!joined.isEmpty() && joined.getLast().end() == next.start()) {
      Chunk last = joined.removeLast();
      joined.add(new Chunk(last.start(), last.length() + next.length(), last.localStart()));
    } else {
      joined.add(new Chunk(next.start(), next.length(), total()));
    }
  }

  /** Returns a member's chunks in rising order. None is empty. */
  List<Chunk> chunks(int member) {
    return byMember.get(member);
  }

  long count(int member) {
    return count(chunks(member));
  }

  private static long count(List<Chunk> chunks) {
    return chunks.isEmpty() ? 0 : chunks.getLast().localStart() + chunks.getLast().length();
  }

  /** Returns the most that any member holds. */
  long most() {
    return byMember.stream().mapToLong(Tokens::count).max().orElse(0);
  }

  long total() {
    return count(joined);
  }

  /** Returns the chunks of a tensor that holds all members' tokens, in rising order. */
  List<Chunk> joined() {
    return joined;
  }

  /** Returns a member's chunk within a tensor of the {@link #joined} tokens. */
  Tensor inJoined(Chunk chunk, Tensor all, int axis) {
    Chunk run =
        joined.stream().filter(each -> chunk.start() < each.end()).findFirst().orElseThrow();
    return run.within(chunk.start(), chunk.end()).inShard(all, axis);
  }
}
