package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.HeadSplit.Stage;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * DeepSpeed-Ulysses (Jacobs et al., 2023). One all-to-all turns each member's tokens of all heads
 * into the team's tokens of some heads. Any attention runs on those, and a second all-to-all turns
 * its output back. The backward pass mirrors the two. With several stages, each does this for a
 * group of heads, in a {@link Pipeline}.
 *
 * <p>With a {@link Ring} as the inner attention, this is USP (Fang and Zhao, 2024).
 */
final class Ulysses implements Algorithm {
  private final DType dtype;
  private final Team team;
  private final HeadSplit split;
  private final Function<Heads, Algorithm> inner;

  /** Each stage's q, k and v by heads, if the forward pass has kept them. */
  private List<Qkv> kept = List.of();

  private record Inputs(Qkv qkv, Upstream up) {}

  Ulysses(Problem problem, Team team, int stages, Function<Heads, Algorithm> inner) {
    this.dtype = problem.shape().dtype();
    this.team = team;
    this.split = HeadSplit.of(problem.shape(), team.size(), stages);
    this.inner = inner;
  }

  @Override
  public void forward(Work work, Qkv mine, AttentionOutput into) {
    var staged = new ArrayList<Qkv>();
    Pipeline.run(
        work,
        team,
        split.stages(),
        (stage, incoming) -> fetch(stage, incoming, mine, staged),
        (stage, qkv, outgoing) -> {
          Division queries = queries(stage);
          var result =
              AttentionOutput.of(
                  queries.allocateByHeads(team, into.out(), dtype, work),
                  queries.allocateByHeads(team, into.lse(), F32, work));
          Heads heads = stage(stage).queries();
          if (heads.count() > 0) {
            inner.apply(heads).forward(work, qkv, result);
          }
          release(work, stage, qkv);
          queries.toTokens(outgoing, result.out(), into.out());
          queries.toTokens(outgoing, result.lse(), into.lse());
        });
    kept = work.keeps() ? staged : List.of();
  }

  /**
   * Where members share a KV head, each has only a part of its gradient. The parts then travel in
   * f32 and are summed at home, so that they round once.
   */
  @Override
  public void backward(Work work, Qkv mine, Upstream up, Gradients into) {
    boolean shared = split.replicatesKvHeads();
    DType travelling = shared ? F32 : dtype;
    Kv home = Kv.of(into).map(each -> shared ? work.zero(work.standIn(each, F32)) : each);
    var staged = new ArrayList<Qkv>();
    var unfinished = new ArrayList<Kv>(1); // the sums of a KV head that spans stages
    Pipeline.run(
        work,
        team,
        split.stages(),
        (stage, incoming) ->
            new Inputs(
                kept.isEmpty() ? fetch(stage, incoming, mine, staged) : kept.get(stage),
                queries(stage).toHeads(incoming, up, work)),
        (stage, inputs, outgoing) -> {
          Stage now = stage(stage);
          Qkv qkv = inputs.qkv();
          Tensor dq = work.allocate(F32, qkv.q().shape());
          DType sums = now.opensKv() && now.closesKv() ? travelling : F32;
          Kv dkv = qkv.kv().like(work, sums, team.keys().total());
          if (now.queries().count() > 0) {
            inner.apply(now.queries()).backward(work, qkv, inputs.up(), dkv.withDq(dq));
          }
          release(work, stage, qkv);
          work.release(inputs.up().tensors());
          queries(stage).toTokens(outgoing, work.convert(dq, dtype), into.dq());

          if (!now.opensKv()) {
            Kv earlier = unfinished.removeLast();
            dkv.with(earlier, work::add);
            work.release(earlier.tensors());
          }
          if (!now.closesKv()) {
            unfinished.add(dkv);
          }
          Kv leaving =
              dkv.map(d -> now.closesKv() ? work.convert(d, travelling) : Heads.NONE.of(d));
          var keys = new Division(team.keys(), member -> split.stage(member, stage).leavingKv());
          leaving.with(
              home,
              shared
                  ? (byHeads, sum) -> keys.addToTokens(outgoing, byHeads, sum)
                  : (byHeads, place) -> keys.toTokens(outgoing, byHeads, place));
        });
    Kv.of(into).with(home, work::settle);
  }

  /**
   * Turns {@code [batch, seq / ranks, heads, dim]} into {@code [batch, seq, stage's heads, dim]}.
   */
  private Qkv fetch(int stage, Exchange incoming, Qkv mine, List<Qkv> earlier) {
    Work work = incoming.work;
    Tensor q = queries(stage).toHeads(incoming, mine.q(), work::keep);
    Kv arriving =
        new Division(team.keys(), member -> split.stage(member, stage).arrivingKv())
            .toHeads(incoming, mine.kv(), work::keep);
    earlier.add((stage(stage).opensKv() ? arriving : earlier.getLast().kv()).withQueries(q));
    return earlier.getLast();
  }

  private void release(Work work, int stage, Qkv qkv) {
    work.release(qkv.q());
    if (stage(stage).closesKv()) {
      work.release(qkv.k(), qkv.v());
    }
  }

  private Stage stage(int stage) {
    return split.stage(team.me(), stage);
  }

  private Division queries(int stage) {
    return new Division(team.queries(), member -> split.stage(member, stage).queries());
  }
}
