package io.github.ulysses4j.collectives;

/**
 * A collective that has been issued. It progresses whether or not anyone waits for it, and there is
 * nothing to close. Any thread may use a handle.
 */
public interface Handle {
  /**
   * Blocks until the collective has ended. Once this returns or throws, no thread touches the
   * call's tensors, and its holds on them and its scratch memory are released. It may be called
   * again, with the same outcome.
   *
   * <p>On a GPU it does not wait for the GPU: it puts the device's later work after the collective.
   * It may wait for peers that are threads to make the call, and it does block for a barrier and
   * for what goes to or from the GPU through ordinary host memory. With NCCL the collective can
   * still fail afterwards; from then on this throws, and so does every host wait of the device.
   *
   * <p>An interrupt while it waits aborts the world, and the thread's status stays set.
   *
   * @throws RankFailedException if the world failed first; what was to be received is unspecified
   */
  void await();

  /**
   * Returns whether the collective has succeeded or failed, so that waiting would not block. On a
   * GPU it is also true once this or a later call has been awaited.
   */
  boolean isDone();
}
