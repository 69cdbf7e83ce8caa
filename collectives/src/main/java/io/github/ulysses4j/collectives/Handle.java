package io.github.ulysses4j.collectives;

/**
 * A collective that has been issued. It progresses whether or not anyone waits for it, and there is
 * nothing to close. Any thread may use a handle.
 */
public interface Handle {
  /**
   * Blocks until the collective has ended. Once this returns or throws, no thread touches the
   * call's tensors, and the call has released them and its scratch memory. It may be called again,
   * with the same outcome.
   *
   * <p>On a GPU it does not wait for the GPU: it makes the device's stream wait for the collective.
   * The host may still wait until peers that are threads have made the call. The host always waits
   * for a barrier, and for data that travels through ordinary host memory. With NCCL the collective
   * can still fail afterwards; from then on this throws, and so does every host wait of the device.
   *
   * <p>An interrupt while it waits aborts the world, and the thread's interrupt status stays set.
   *
   * @throws RankFailedException if the world failed first; the contents of the views that the call
   *     receives into are then unspecified
   */
  void await();

  /**
   * Returns whether the collective has succeeded or failed, so that waiting would not block. On a
   * GPU it is also true once this or a later call has been awaited.
   */
  boolean isDone();
}
