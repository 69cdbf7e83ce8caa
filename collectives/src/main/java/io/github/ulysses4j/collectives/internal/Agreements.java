package io.github.ulysses4j.collectives.internal;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/**
 * Collective checks beyond {@link Communicator#agree}. None makes the host wait for a GPU: there, a
 * difference in data is thrown from a later call, or from the next host wait of the device.
 */
public interface Agreements {
  /** The one implementation, which lives in the communicator's package. */
  Agreements RANKS = load();

  /**
   * As {@link Communicator#agree}, and also checks that all ranks hold the same elements in some
   * tensors. It borrows an i64 for each rank and tensor from the device's pool.
   *
   * @param replicated tensors of up to three axes, on any device
   * @param problem the error, as a format of the rank whose tensors are unlike the first rank's
   * @return how many times the group has called this, by which all ranks can name what follows
   */
  long agree(Communicator group, String call, List<Tensor> replicated, String problem);

  /**
   * As {@link Communicator#agree}, and also checks that no bit is set on two ranks. It borrows room
   * for all ranks' bits from the device's pool.
   *
   * @param firstBit the number of the lowest bit of {@code bits[0]}
   * @param problem the error, as a format of the later of the two ranks and the bit's number
   */
  void agreeOnDisjoint(Communicator group, String call, long[] bits, long firstBit, String problem);

  /** An all-to-all whose ranks must also agree on its purpose, which takes no further message. */
  Handle allToAll(Communicator group, String purpose, Transfers transfers);

  /**
   * An exchange whose views follow from something that the ranks have agreed on. Over NCCL it saves
   * the copies that {@link Communicator#exchange} makes to compare them, and takes the {@link
   * Communicator#scratchBlocks} of an all-to-all. The peers must use this method too.
   */
  Handle exchangeAgreed(Communicator group, Transfers transfers);

  private static Agreements load() {
    try {
      var constructor =
          Class.forName(Communicator.class.getPackageName() + ".DataAgreements")
              .asSubclass(Agreements.class)
              .getDeclaredConstructor();
      constructor.setAccessible(true);
      return constructor.newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("The collectives module's classes are of different versions.", e);
    }
  }
}
