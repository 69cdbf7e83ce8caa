package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * One grouped send and receive between members of a team: built, started, and awaited once. Both
 * ends leave out an empty view, so members without heads or tokens cost next to nothing. A view
 * with three axes is a row statistic, and is metered apart.
 */
final class Exchange {
  final Work work;
  final Team team;
  private final Transfers transfers = new Transfers();
  private final List<Runnable> afterwards = new ArrayList<>();
  private boolean empty = true;

  Exchange(Work work, Team team) {
    this.work = work;
    this.team = team;
  }

  Exchange send(int member, Tensor... views) {
    for (Tensor view : views) {
      if (view.elementCount() > 0) {
        empty = false;
        if (view.axes() == 4) {
          transfers.send(team.rankOf(member), view);
        } else {
          transfers.sendAuxiliary(team.rankOf(member), view);
        }
      }
    }
    return this;
  }

  Exchange receive(int member, Tensor... views) {
    for (Tensor view : views) {
      if (view.elementCount() > 0) {
        empty = false;
        transfers.receive(team.rankOf(member), view);
      }
    }
    return this;
  }

  boolean isEmpty() {
    return empty && afterwards.isEmpty();
  }

  /** Adds work for {@link #await} to do once the views have arrived. */
  Exchange then(Runnable action) {
    afterwards.add(action);
    return this;
  }

  /** Frees this scratch at the end of {@link #await}. */
  Exchange thenRelease(Tensor... tensors) {
    return then(() -> work.release(tensors));
  }

  /** Starts it with only the members named. */
  Exchange start() {
    if (!empty) {
      afterwards.addFirst(work.issue(transfers, false));
    }
    return this;
  }

  /** Starts it as a call that every member makes. */
  Exchange startAllToAll() {
    if (team.size() < work.problem.world().size()) {
      return start();
    }
    afterwards.addFirst(work.issue(transfers, true));
    return this;
  }

  void await() {
    afterwards.forEach(Runnable::run);
  }
}
