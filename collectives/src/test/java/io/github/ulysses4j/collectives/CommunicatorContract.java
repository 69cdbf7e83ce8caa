package io.github.ulysses4j.collectives;

import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Nested;

/** What every transport must do. A transport's test extends this, and says how to connect. */
public abstract class CommunicatorContract {
  protected CommunicatorContract() {}

  /** Returns a new world's communicators by rank, each on a device of its own. */
  protected abstract List<Communicator> connect(int ranks, Duration timeout);

  @Nested
  class Movement extends MovementCases {
    Movement() {
      super(new Worlds(CommunicatorContract.this::connect));
    }
  }

  @Nested
  class Reductions extends ReductionCases {
    Reductions() {
      super(new Worlds(CommunicatorContract.this::connect));
    }
  }

  @Nested
  class Bookkeeping extends BookkeepingCases {
    Bookkeeping() {
      super(new Worlds(CommunicatorContract.this::connect));
    }
  }

  @Nested
  class Failures extends FailureCases {
    Failures() {
      super(new Worlds(CommunicatorContract.this::connect));
    }
  }
}
