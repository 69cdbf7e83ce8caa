package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The mutable lists of sends and receives behind a {@link Transfers}. For one thread at a time. */
public record TransferList(List<Transfer> sends, List<Transfer> receives) {
  private static volatile @Nullable Function<Transfers, TransferList> accessor;

  public TransferList() {
    this(new ArrayList<>(), new ArrayList<>());
  }

  /** {@link Transfers} calls this as it is initialised, so that it needs no public getter. */
  public static void setAccessor(Function<Transfers, TransferList> getter) {
    accessor = getter;
  }

  public static TransferList of(Transfers transfers) {
    return Objects.requireNonNull(accessor).apply(transfers);
  }

  public TransferList send(int peer, Tensor view) {
    return add(sends, peer, view, false);
  }

  /** As {@link #send}, but the meter counts the view as auxiliary bytes and not as payload. */
  public TransferList sendAuxiliary(int peer, Tensor view) {
    return add(sends, peer, view, true);
  }

  public TransferList receive(int peer, Tensor view) {
    return add(receives, peer, view, false);
  }

  private TransferList add(List<Transfer> list, int peer, Tensor view, boolean auxiliary) {
    list.add(new Transfer(peer, Objects.requireNonNull(view, "view"), auxiliary));
    return this;
  }
}
