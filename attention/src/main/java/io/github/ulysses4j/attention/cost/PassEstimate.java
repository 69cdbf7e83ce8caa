package io.github.ulysses4j.attention.cost;

import java.util.ArrayList;
import java.util.List;
import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;

/** One rank's predicted pass: its counts, and the time of each of its phases. */
public final class PassEstimate {
  final List<Phase> phases = new ArrayList<>(List.of(new Phase(1)));
  public double flops;
  public double nodeBytes;
  public double networkBytes;
  public double nodeMessages;
  public double networkMessages;

  /** The most pool memory that the pass holds, beside its inputs and results. */
  public double scratchBytes;

  /** What the forward pass leaves to the backward pass. */
  public double keptBytes;

  /** A part of a pass that all ranks go through together, such as a ring step. */
  static final class Phase {
    final int repeats;
    double compute;

    /** The exchanges that run beside the computation. */
    ExchangeTime overlapped = ExchangeTime.NONE;

    /** The exchanges that start and end while nothing computes. */
    ExchangeTime blocking = ExchangeTime.NONE;

    Phase(int repeats) {
      this.repeats = repeats;
    }
  }

  /**
   * The seconds of some exchanges.
   *
   * @param links for how long they keep the links busy
   * @param copies the device's time to read and write their bytes, which it does meanwhile
   * @param packing the device's time to pack strided views, before or after the links' time
   */
  record ExchangeTime(double links, double copies, double packing) {
    static final ExchangeTime NONE = new ExchangeTime(0, 0, 0);

    ExchangeTime plus(ExchangeTime other) {
      return new ExchangeTime(links + other.links, copies + other.copies, packing + other.packing);
    }

    double seconds() {
      return packing + Math.max(links, copies);
    }
  }

  /** The seconds of a whole pass, of its computation alone, and of its exchanges alone. */
  public record Times(double total, double compute, double transfer) {}

  /**
   * Combines the phases of some ranks, the first of which is rank 0. Each phase lasts as long as
   * its slowest rank takes. If the ranks share a device, one with little to do leaves the device to
   * the others, so the mean counts.
   */
  public static Times times(List<PassEstimate> ranks, boolean sharedDevice) {
    DoubleBinaryOperator combine =
        sharedDevice ? (mean, seconds) -> mean + seconds / ranks.size() : Math::max;
    BinaryOperator<ExchangeTime> combineExchanges =
        (all, one) ->
            new ExchangeTime(
                Math.max(all.links, one.links),
                combine.applyAsDouble(all.copies, one.copies),
                combine.applyAsDouble(all.packing, one.packing));
    var phases = new ArrayList<Phase>();
    ranks.getFirst().phases.forEach(phase -> phases.add(new Phase(phase.repeats)));
    for (PassEstimate rank : ranks) {
      for (int i = 0; i < rank.phases.size(); i++) {
        Phase one = rank.phases.get(i);
        // A USP rank without heads skips the ring's phases, and joins the others for the last one.
        Phase all = i == rank.phases.size() - 1 ? phases.getLast() : phases.get(i);
        all.compute = combine.applyAsDouble(all.compute, one.compute);
        all.overlapped = combineExchanges.apply(all.overlapped, one.overlapped);
        all.blocking = combineExchanges.apply(all.blocking, one.blocking);
      }
    }
    double total = 0;
    double compute = 0;
    double transfer = 0;
    for (Phase phase : phases) {
      double deviceBusy = phase.compute + phase.overlapped.copies + phase.overlapped.packing;
      double blocked = phase.blocking.seconds();
      total += phase.repeats * (blocked + Math.max(deviceBusy, phase.overlapped.seconds()));
      compute += phase.repeats * phase.compute;
      transfer += phase.repeats * (blocked + phase.overlapped.seconds());
    }
    return new Times(total, compute, transfer);
  }
}
