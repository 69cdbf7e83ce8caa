package io.github.ulysses4j.collectives;

import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Nested;

/** What every transport must do. A transport's test extends this, and says how to connect. */
public abstract class CommunicatorContract {
  protected CommunicatorContract() {}

  /** Returns a new world's communicators by rank, each on a device of its own. */
  protected abstract List<Communicator> connect(int ranks, Duration timeout);

  /**
   * Returns whether the ranks meet on the host before anything moves, as threads do. Then the call
   * that fails throws, and every rank learns who is at fault. Otherwise a failure must show by the
   * next {@link Communicator#synchronize}, and must name a rank wherever the fingerprints identify
   * one.
   */
  protected boolean meetsOnHost() {
    return true;
  }

  private Worlds worlds() {
    return new Worlds(this::connect, meetsOnHost());
  }

  @Nested
  class Movement extends MovementCases {
    Movement() {
      super(worlds());
    }
  }

  @Nested
  class Reductions extends ReductionCases {
    Reductions() {
      super(worlds());
    }
  }

  @Nested
  class SmallValues extends HostValueCases {
    SmallValues() {
      super(worlds());
    }
  }

  @Nested
  class Bookkeeping extends BookkeepingCases {
    Bookkeeping() {
      super(worlds());
    }
  }

  @Nested
  class Failures extends FailureCases {
    Failures() {
      super(worlds());
    }
  }
}
