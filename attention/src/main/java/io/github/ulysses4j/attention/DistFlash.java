package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.DistFlashSchedule.Job;
import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.Stream;

/**
 * DistFlashAttn (Li et al., 2023). In each round a member fetches straight from its partner, a
 * round ahead of its use: keys and values for a block of its own, or queries if it has none and can
 * help. What belongs to the partner returns in f32, during the next round. The member whose partner
 * this one is, is its <i>client</i>.
 *
 * <p>Every member goes through all the rounds, so that all start their exchanges in one order; a
 * round with nothing to do costs nothing.
 */
final class DistFlash implements Algorithm {
  private final Team team;
  private final Blocks blocks;
  private final DistFlashSchedule schedule;

  /** A partner's tensors, in the order of {@link #fetch}, and their arrival. */
  private record Fetched(List<Tensor> tensors, Exchange arrival) {
    Kv kv() {
      return new Kv(tensors.get(0), tensors.get(1));
    }

    Tensor q() {
      return tensors.getFirst();
    }

    Upstream up() {
      return new Upstream(tensors.get(1), tensors.get(2), tensors.get(3));
    }
  }

  /** Computes this member's job of a round, and adds the return of both members' results. */
  private interface Round {
    void run(int round, Fetched fetched, Exchange results);
  }

  DistFlash(Problem problem) {
    team = Team.everyone(problem);
    blocks = new Blocks(problem, Heads.all(problem.shape().heads()));
    schedule = new DistFlashSchedule(team, Reach.of(problem));
  }

  @Override
  public void forward(Work work, Qkv mine, AttentionOutput into) {
    var merged = AttentionOutput.of(work.standIn(into.out(), F32), into.lse());
    // The first member's first chunk is the longest of all.
    AttentionOutput partial = blocks.allocatePartial(work, team.queries().chunks(0));
    Round round =
        (t, fetched, results) -> {
          int partner = team.before(t);
          Job job = schedule.job(team.me(), t);
          if (job == Job.OWN) {
            Qkv qkv = fetched.kv().withQueries(mine.q());
            blocks.extend(
                work, team.myQueries(), team.keys().chunks(partner), qkv, merged, partial);
          } else if (job == Job.HELP) {
            AttentionOutput theirs = allocateResult(work, into, partner);
            Qkv qkv = mine.kv().withQueries(fetched.q());
            blocks.begin(work, queriesOf(partner), team.myKeys(), qkv, false, theirs, partial);
            results.send(partner, theirs.tensors()).thenRelease(theirs.tensors());
          }
          if (schedule.job(team.after(t), t) == Job.HELP) {
            AttentionOutput helped = allocateResult(work, into, team.me());
            results
                .receive(team.after(t), helped.tensors())
                .then(() -> work.merge(merged, helped))
                .thenRelease(helped.tensors());
          }
        };
    Runnable own =
        () -> blocks.begin(work, team.myQueries(), team.myKeys(), mine, true, merged, partial);
    run(work, mine.kv(), List.of(mine.q()), own, round, () -> {});
    work.release(partial.tensors());
    work.settle(into.out(), merged.out());
  }

  /** A member does half of its own block first and half last, to hide the last results too. */
  @Override
  public void backward(Work work, Qkv mine, Upstream up, Gradients into) {
    Tensor dq = work.zero(work.standIn(into.dq(), F32));
    Kv dkv = Kv.of(into).map(each -> work.zero(work.standIn(each, F32)));
    Round round =
        (t, fetched, results) -> {
          int partner = team.before(t);
          Job job = schedule.job(team.me(), t);
          if (job == Job.OWN) {
            Kv theirs = dkv.like(work, F32, team.keys().count(partner)).map(work::zero);
            Qkv qkv = fetched.kv().withQueries(mine.q());
            List<Chunk> keys = team.keys().chunks(partner);
            blocks.addGradients(work, team.myQueries(), keys, qkv, up, theirs.withDq(dq));
            results.send(partner, theirs.tensors()).thenRelease(theirs.tensors());
          } else if (job == Job.HELP) {
            Tensor theirs = work.zero(work.allocate(F32, fetched.q().shape()));
            Qkv qkv = mine.kv().withQueries(fetched.q());
            blocks.addGradients(
                work, queriesOf(partner), team.myKeys(), qkv, fetched.up(), dkv.withDq(theirs));
            results.send(partner, theirs).thenRelease(theirs);
          }
          for (Tensor sum : choose(schedule.job(team.after(t), t), dkv, List.of(dq))) {
            Tensor term = work.allocate(F32, sum.shape());
            results.receive(team.after(t), term).then(() -> work.add(sum, term)).thenRelease(term);
          }
        };
    List<Runnable> own =
        Blocks.halves(team.myQueries()).stream()
            .<Runnable>map(
                half ->
                    () -> blocks.addGradients(work, half, team.myKeys(), mine, up, dkv.withDq(dq)))
            .toList();
    List<Tensor> forHelpers = List.of(mine.q(), up.dout(), up.lse(), up.delta());
    run(work, mine.kv(), forHelpers, own.getFirst(), round, own.getLast());
    work.settle(into.dq(), dq);
    Kv.of(into).with(dkv, work::settle);
  }

  private void run(
      Work work, Kv kv, List<Tensor> forHelpers, Runnable first, Round round, Runnable last) {
    Fetched next = fetch(work, 1, kv, forHelpers);
    first.run();
    var returning = new Exchange(work, team);
    Runnable remaining = last;
    for (int t = 1; t < team.size(); t++) {
      Fetched fetched = next;
      fetched.arrival().await();
      next = fetch(work, t + 1, kv, forHelpers);
      var results = new Exchange(work, team);
      round.run(t, fetched, results);
      fetched.tensors().forEach(work::release);
      if (!results.isEmpty()) {
        if (schedule.job(team.me(), t) == Job.IDLE && !returning.isEmpty()) {
          remaining.run(); // no job of this round has hidden the last round's results
          remaining = () -> {};
        }
        returning.await();
        returning = results.start();
      }
    }
    remaining.run();
    returning.await();
  }

  /** Starts to bring in what this member's job needs, and to send what its client's does. */
  private Fetched fetch(Work work, int round, Kv kv, List<Tensor> forHelpers) {
    Job job = schedule.job(team.me(), round);
    long tokens = (job == Job.OWN ? team.keys() : team.queries()).count(team.before(round));
    List<Tensor> theirs =
        choose(job, kv, forHelpers).stream()
            .map(t -> allocate(work, t, t.dtype(), tokens))
            .toList();
    var exchange = new Exchange(work, team);
    theirs.forEach(view -> exchange.receive(team.before(round), view));
    choose(schedule.job(team.after(round), round), kv, forHelpers)
        .forEach(view -> exchange.send(team.after(round), view));
    return new Fetched(theirs, exchange.start());
  }

  private static List<Tensor> choose(Job job, Kv ifOwn, List<Tensor> ifHelp) {
    return switch (job) {
      case IDLE -> List.of();
      case OWN -> Stream.of(ifOwn.tensors()).toList();
      case HELP -> ifHelp;
    };
  }

  private List<Chunk> queriesOf(int member) {
    return team.queries().chunks(member);
  }

  private AttentionOutput allocateResult(Work work, AttentionOutput like, int member) {
    long tokens = team.queries().count(member);
    return AttentionOutput.of(
        allocate(work, like.out(), F32, tokens), allocate(work, like.lse(), F32, tokens));
  }

  private static Tensor allocate(Work work, Tensor like, DType dtype, long tokens) {
    long[] shape = like.shape();
    shape[like.axes() == 4 ? 1 : 2] = tokens;
    return work.allocate(dtype, shape);
  }
}
