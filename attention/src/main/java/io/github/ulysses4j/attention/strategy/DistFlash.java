package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.attention.strategy.DistFlashSchedule.Job;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/**
 * DistFlashAttn (Li et al., 2023). In each round a rank fetches one shard, {@code [batch, seq / P,
 * heads, dim]}, directly from its partner: K and V if it has a block of its own to compute, or Q if
 * it has none and can help the partner. The fetch starts one round ahead. Results that belong to
 * the partner are returned in f32 during the next round. A rank's <i>client</i> is the rank that
 * fetches from it.
 *
 * <p>Every rank goes through all the rounds, so that all start their exchanges in the same order. A
 * round with nothing to do costs nothing.
 */
final class DistFlash implements StrategyProgram {
  private final RankGroup group;
  private final BlockAttention blocks;
  private final DistFlashSchedule schedule;

  /**
   * One round, with the partner's tensors that it needs.
   *
   * @param tensors K and V for {@link Job#OWN}. For {@link Job#HELP}, Q and any backward inputs
   * @param fetch the exchange that brings them
   */
  private record Round(int index, Job job, Job clientsJob, List<Tensor> tensors, Exchange fetch) {
    Kv kv() {
      return new Kv(tensors.get(0), tensors.get(1));
    }

    Tensor q() {
      return tensors.getFirst();
    }

    BackwardInputs upstream() {
      return new BackwardInputs(tensors.get(1), tensors.get(2), tensors.get(3));
    }
  }

  DistFlash(AttentionProblem problem) {
    group = RankGroup.allRanks(problem.layout(), problem.rank());
    blocks = new BlockAttention(problem, HeadRange.all(problem.shape().heads()));
    schedule = new DistFlashSchedule(group, problem.visible());
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    var merged = new ForwardResult(context.bufferFor(into.out(), F32), into.lse());
    // Rank 0 has the longest range of queries, so this fits those of any partner.
    ForwardResult partial = blocks.allocatePartial(context, group.queries().of(0));
    BiConsumer<Round, Exchange> compute =
        (round, results) -> {
          int partner = group.before(round.index());
          if (round.job() == Job.OWN) {
            Qkv qkv = round.kv().withQueries(shard.q());
            List<TokenRange> keys = group.keys().of(partner);
            blocks.mergeBlock(context, group.myQueries(), keys, qkv, merged, partial);
          } else if (round.job() == Job.HELP) {
            ForwardResult theirs = allocateResult(context, into, partner);
            Qkv qkv = shard.kv().withQueries(round.q());
            List<TokenRange> queries = group.queries().of(partner);
            blocks.writeFirstBlock(context, queries, group.myKeys(), qkv, false, theirs, partial);
            results.send(partner, theirs.tensors()).thenRelease(theirs.tensors());
          }
          if (round.clientsJob() == Job.HELP) {
            ForwardResult fromClient = allocateResult(context, into, group.me());
            results
                .receive(group.after(round.index()), fromClient.tensors())
                .then(() -> context.merge(merged, fromClient))
                .thenRelease(fromClient.tensors());
          }
        };
    Runnable ownBlock =
        () ->
            blocks.writeFirstBlock(
                context, group.myQueries(), group.myKeys(), shard, true, merged, partial);
    runRounds(context, shard.kv(), List.of(shard.q()), ownBlock, compute, () -> {});
    context.release(partial.tensors());
    context.writeBack(into.out(), merged.out());
  }

  /** A rank computes half of its own block first and half last, to overlap the last results. */
  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    Tensor dq = context.zero(context.bufferFor(into.dq(), F32));
    Kv dkv = Kv.of(into).map(each -> context.zero(context.bufferFor(each, F32)));
    BiConsumer<Round, Exchange> compute =
        (round, results) -> {
          int partner = group.before(round.index());
          if (round.job() == Job.OWN) {
            Kv theirs = dkv.like(context, F32, group.keys().count(partner)).map(context::zero);
            Qkv qkv = round.kv().withQueries(shard.q());
            List<TokenRange> keys = group.keys().of(partner);
            blocks.addGradients(context, group.myQueries(), keys, qkv, upstream, theirs.withDq(dq));
            results.send(partner, theirs.tensors()).thenRelease(theirs.tensors());
          } else if (round.job() == Job.HELP) {
            Tensor theirs = context.zero(context.allocate(F32, round.q().shape()));
            Qkv qkv = shard.kv().withQueries(round.q());
            List<TokenRange> queries = group.queries().of(partner);
            blocks.addGradients(
                context, queries, group.myKeys(), qkv, round.upstream(), dkv.withDq(theirs));
            results.send(partner, theirs).thenRelease(theirs);
          }
          for (Tensor sum : tensorsFor(round.clientsJob(), dkv, List.of(dq))) {
            Tensor term = context.allocate(F32, sum.shape());
            results
                .receive(group.after(round.index()), term)
                .then(() -> context.add(sum, term))
                .thenRelease(term);
          }
        };
    List<List<TokenRange>> halves = BlockAttention.halves(group.myQueries());
    Consumer<List<TokenRange>> ownBlock =
        half -> blocks.addGradients(context, half, group.myKeys(), shard, upstream, dkv.withDq(dq));
    runRounds(
        context,
        shard.kv(),
        List.of(shard.q(), upstream.dout(), upstream.lse(), upstream.delta()),
        () -> ownBlock.accept(halves.getFirst()),
        compute,
        () -> ownBlock.accept(halves.getLast()));
    context.writeBack(into.dq(), dq);
    Kv.of(into).zip(dkv, context::writeBack);
  }

  /**
   * Runs the rounds. Each computes while the next round's inputs arrive and the previous round's
   * results return.
   *
   * @param first local work that overlaps the first fetch
   * @param compute does this rank's job, and adds the messages that return both ranks' results
   * @param last local work that overlaps the last results
   */
  private void runRounds(
      PassContext context,
      Kv kv,
      List<Tensor> forHelpers,
      Runnable first,
      BiConsumer<Round, Exchange> compute,
      Runnable last) {
    Round next = startFetch(context, 1, kv, forHelpers);
    first.run();
    var returning = new Exchange(context, group);
    Runnable lastIfNotRun = last;
    while (next.index() < group.size()) {
      Round round = next;
      round.fetch().await();
      context.beginStep(round.index(), group.size());
      next = startFetch(context, context.stepAfter(round.index(), group.size()), kv, forHelpers);
      var results = new Exchange(context, group);
      compute.accept(round, results);
      round.tensors().forEach(context::release);
      if (!results.isEmpty()) {
        if (round.job() == Job.IDLE && !returning.isEmpty()) {
          lastIfNotRun.run(); // this round has had no job to overlap the previous results with
          lastIfNotRun = () -> {};
        }
        returning.await();
        returning = results.start();
      }
    }
    context.beginPhase();
    lastIfNotRun.run();
    returning.await();
  }

  /** Starts to receive what this rank's job needs, and to send what its client's job needs. */
  private Round startFetch(PassContext context, int round, Kv kv, List<Tensor> forHelpers) {
    int partner = group.before(round);
    int client = group.after(round);
    Job job = schedule.job(group.me(), round);
    Job clientsJob = schedule.job(client, round);
    long tokens = (job == Job.OWN ? group.keys() : group.queries()).count(partner);
    var fetch = new Exchange(context, group);
    var theirs = new ArrayList<Tensor>();
    for (Tensor like : tensorsFor(job, kv, forHelpers)) {
      theirs.add(context.allocate(like.dtype(), Axes.withTokens(like, tokens)));
      fetch.receive(partner, theirs.getLast());
    }
    tensorsFor(clientsJob, kv, forHelpers).forEach(view -> fetch.send(client, view));
    return new Round(round, job, clientsJob, theirs, fetch.start());
  }

  private static List<Tensor> tensorsFor(Job job, Kv ifOwn, List<Tensor> ifHelp) {
    return switch (job) {
      case IDLE -> List.of();
      case OWN -> List.of(ifOwn.k(), ifOwn.v());
      case HELP -> ifHelp;
    };
  }

  private ForwardResult allocateResult(PassContext context, ForwardResult like, int member) {
    long tokens = group.queries().count(member);
    return like.map(each -> context.allocate(F32, Axes.withTokens(each, tokens)));
  }
}
