package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * One grouped send and receive between the members of a group. It is built, started and awaited
 * once. Both ends leave out empty views, so a member without heads or tokens costs almost nothing.
 */
public final class Exchange {
  final PassContext context;
  private final RankGroup group;
  private final List<Message> sends = new ArrayList<>();
  private final List<Message> receives = new ArrayList<>();
  private final List<Runnable> afterwards = new ArrayList<>();
  private boolean allToAll;

  /** A view that goes to a member of the group, or comes from one. */
  public record Message(int member, Tensor view) {}

  public Exchange(PassContext context, RankGroup group) {
    this.context = context;
    this.group = group;
  }

  public Exchange send(int member, Tensor... views) {
    return add(sends, member, views);
  }

  public Exchange receive(int member, Tensor... views) {
    return add(receives, member, views);
  }

  private Exchange add(List<Message> messages, int member, Tensor[] views) {
    for (Tensor view : views) {
      if (view.elementCount() > 0) {
        messages.add(new Message(member, view));
      }
    }
    return this;
  }

  /** Adds an action that {@link #await} runs once the views have arrived. */
  Exchange then(Runnable action) {
    afterwards.add(action);
    return this;
  }

  /** Frees these scratch tensors at the end of {@link #await}. */
  Exchange thenRelease(Tensor... tensors) {
    return then(() -> context.release(tensors));
  }

  /** Starts it as a point-to-point call, which only the members that it names take part in. */
  Exchange start() {
    if (involvesEveryRank() || hasMessages()) {
      afterwards.addFirst(context.start(this));
    }
    return this;
  }

  /** Starts it as a call that every member of the group makes. */
  public Exchange startAllToAll() {
    allToAll = true;
    return start();
  }

  public void await() {
    afterwards.forEach(Runnable::run);
  }

  boolean isEmpty() {
    return !hasMessages() && afterwards.isEmpty();
  }

  private boolean hasMessages() {
    return !sends.isEmpty() || !receives.isEmpty();
  }

  public boolean isAllToAll() {
    return allToAll;
  }

  boolean involvesEveryRank() {
    return allToAll && group.size() == group.queries().layout().ranks();
  }

  public RankGroup group() {
    return group;
  }

  public List<Message> sends() {
    return sends;
  }

  public List<Message> receives() {
    return receives;
  }

  /** Returns the messages for a communicator. Row statistics are metered as auxiliary bytes. */
  public Transfers transfers() {
    var transfers = new Transfers();
    for (Message send : sends) {
      if (Axes.isRowStatistic(send.view())) {
        InternalCalls.sendAuxiliary(transfers, group.rankOf(send.member()), send.view());
      } else {
        transfers.send(group.rankOf(send.member()), send.view());
      }
    }
    receives.forEach(each -> transfers.receive(group.rankOf(each.member()), each.view()));
    return transfers;
  }
}
