package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/**
 * Ring Attention (Liu et al., 2023). Queries stay at home. At step {@code s} a member computes on
 * the keys and values of the member {@code s} places before it, while it passes on those that a
 * later member needs.
 */
final class Ring implements Algorithm {
  private final Problem problem;
  private final Team team;
  private final Blocks blocks;
  private final RingRoutes routes;

  Ring(Problem problem, Team team, Heads heads) {
    this.problem = problem;
    this.team = team;
    blocks = new Blocks(problem, heads);
    routes = new RingRoutes(team, Reach.of(problem));
  }

  @Override
  public void forward(Work work, Qkv mine, AttentionOutput into) {
    List<Chunk> queries = team.myQueries();
    var merged = AttentionOutput.of(work.standIn(into.out(), F32), into.lse());
    AttentionOutput partial = blocks.allocatePartial(work, queries);
    var visitors = new Relay(work, 2, mine.k().dtype(), mine.kv());

    Exchange next = passKeys(work, 1, visitors.load(mine.kv()), visitors);
    blocks.begin(work, queries, team.myKeys(), mine, true, merged, partial);
    for (int step = 1; step < team.size(); step++) {
      next.await();
      Kv kv = visitors.at(step);
      next = passKeys(work, step + 1, kv, visitors);
      blocks.extend(work, queries, keysAt(step), kv.withQueries(mine.q()), merged, partial);
    }
    visitors.release();
    work.release(partial.out(), partial.lse());
    work.settle(into.out(), merged.out());
  }

  /**
   * The f32 sums of dK and dV follow their keys one step behind, gain each member's share on the
   * way, and go straight home from the last member that their keys reach. A member does half of its
   * own block first and half last, to hide the first hop and the last.
   */
  @Override
  public void backward(Work work, Qkv mine, Upstream up, Gradients into) {
    Tensor dq = work.standIn(into.dq(), F32);
    Kv home = Kv.of(into).map(each -> work.standIn(each, F32));
    var visitors = new Relay(work, 2, mine.k().dtype(), mine.kv());
    var shares = new Relay(work, 2, F32, mine.kv()); // one is computed while the other is sent
    var arrivals = new Relay(work, 1, F32, mine.kv());
    Relay returns =
        routes.sumsMayReturnEarly(problem.options())
            ? new Relay(work, 1, F32, mine.kv())
            : arrivals;
    List<List<Chunk>> halves = Blocks.halves(team.myQueries());

    Exchange nextKeys = passKeys(work, 1, visitors.load(mine.kv()), visitors);
    Gradients own = home.map(work::zero).withDq(work.zero(dq));
    blocks.addGradients(work, halves.getFirst(), team.myKeys(), mine, up, own);
    var earlierSums = new Exchange(work, team);
    for (int step = 1; step < team.size(); step++) {
      nextKeys.await();
      Kv kv = visitors.at(step);
      nextKeys = passKeys(work, step + 1, kv, visitors);
      Kv share = shares.at(step);
      List<Chunk> here = routes.making(step, team.before(step));
      here.forEach(rows -> share.rows(rows).map(work::zero));
      blocks.addGradients(
          work, team.myQueries(), keysAt(step), kv.withQueries(mine.q()), up, share.withDq(dq));
      earlierSums.await();
      if (step > 1) {
        add(work, here, share, arrivals.at(step));
      }
      earlierSums = passSums(work, step, share, arrivals, returns.at(0), home);
    }
    blocks.addGradients(work, halves.getLast(), team.myKeys(), mine, up, own);
    earlierSums.await();
    Stream.of(visitors, shares, arrivals, returns).forEach(Relay::release);
    work.settle(into.dq(), dq);
    Kv.of(into).with(home, work::settle);
  }

  private List<Chunk> keysAt(int step) {
    return team.keys().chunks(team.before(step));
  }

  private Exchange passKeys(Work work, int hop, Kv here, Relay visitors) {
    return addHop(new Exchange(work, team), hop, here, visitors).start();
  }

  private Exchange passSums(Work work, int step, Kv share, Relay arrivals, Kv returns, Kv home) {
    int owner = team.before(step);
    List<Chunk> returning = routes.endingWith(step, team.me());
    return addHop(new Exchange(work, team), step + 1, share, arrivals)
        .send(owner, views(routes.endingWith(step, owner), share))
        .receive(team.after(step), views(returning, returns))
        .then(() -> add(work, returning, home, returns))
        .start();
  }

  /** Adds one hop: what is here goes to the next member, and the previous one's takes its turn. */
  private Exchange addHop(Exchange exchange, int hop, Kv here, Relay incoming) {
    return exchange
        .send(team.after(1), views(routes.making(hop, team.before(hop - 1)), here))
        .receive(team.before(1), views(routes.making(hop, team.before(hop)), incoming.at(hop)));
  }

  private static void add(Work work, List<Chunk> rows, Kv sum, Kv term) {
    rows.forEach(chunk -> sum.rows(chunk).with(term.rows(chunk), work::add));
  }

  private static Tensor[] views(List<Chunk> rows, Kv kv) {
    return rows.stream()
        .flatMap(chunk -> Stream.of(kv.rows(chunk).map(Ring::tokensFirst).tensors()))
        .toArray(Tensor[]::new);
  }

  private static Tensor tokensFirst(Tensor tensor) {
    return tensor.transpose(0, 1);
  }

  /**
   * Buffers that the steps use in turn, each large enough for any member's keys. Tokens are their
   * outermost axis in memory, so that any run of them travels without packing, whatever the batch.
   */
  private final class Relay {
    private final Work work;
    private final List<Kv> buffers = new ArrayList<>();

    Relay(Work work, int count, DType dtype, Kv like) {
      this.work = work;
      long most = team.keys().most();
      for (int i = 0; i < count; i++) {
        buffers.add(like.map(t -> work.allocate(dtype, most, t.size(0), t.size(2), t.size(3))));
      }
    }

    Kv at(int step) {
      long tokens = team.keys().count(team.before(step));
      return buffers.get(step % buffers.size()).map(t -> tokensFirst(t.slice(0, 0, tokens)));
    }

    /** Returns this member's own keys in the form that travels, copied only if they must be. */
    Kv load(Kv own) {
      if (tokensFirst(own.k()).isContiguous() && tokensFirst(own.v()).isContiguous()) {
        return own;
      }
      at(0).with(own, work::copy);
      return at(0);
    }

    void release() {
      buffers.forEach(kv -> work.release(kv.tensors()));
    }
  }
}
