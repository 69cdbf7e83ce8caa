package io.github.ulysses4j.bindings.cuda;

import java.util.concurrent.atomic.AtomicBoolean;

/**
 * A native object that belongs to a context. Its creator closes it; otherwise closing the context
 * does. A closed resource is unusable, and closing twice is harmless. Any thread may close a
 * resource, but not while another thread is calling it.
 */
public abstract class CudaResource implements AutoCloseable {
  final CudaContext context;
  private final AtomicBoolean open = new AtomicBoolean(true);

  /** Creates a resource. If {@code owning} is true, closing the context also closes it. */
  @SuppressWarnings("this-escape") // the context only stores the reference
  protected CudaResource(CudaContext context, boolean owning) {
    this.context = context;
    if (owning) {
      context.resources.add(this);
    }
  }

  /** Returns the context that this resource belongs to. */
  public final CudaContext context() {
    return context;
  }

  /** Tells whether both this resource and its context are open. */
  public final boolean isOpen() {
    return open.get() && context.isOpen();
  }

  /** Throws unless this resource and its context are open. */
  protected final void checkOpen() {
    if (!isOpen()) {
      throw new IllegalStateException(
          "This "
              + getClass().getSimpleName()
              + " is closed. Keep it and its context open while it is in use.");
    }
  }

  /** Frees the native object. It is called at most once, with the context still open. */
  protected abstract void release();

  /** Frees the native object. A sticky error that was thrown before is not thrown again. */
  @Override
  public final void close() {
    if (!open.getAndSet(false) || !context.isOpen()) {
      return;
    }
    context.resources.remove(this);
    context.ignoringKnownStickyError(this::release);
  }
}
