package io.github.ulysses4j.bindings.cuda;

import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Something that lives in a context. Its maker closes it, or else the context does as it closes. It
 * is unusable afterwards, and closing twice is harmless. Any thread may close it, but not while
 * another is calling it.
 */
public abstract class CudaResource implements AutoCloseable {
  private final CudaContext context;
  private final AtomicBoolean open = new AtomicBoolean(true);

  /** Joins a context, which will close this resource if it is {@code owning}. */
  @SuppressWarnings("this-escape") // the context only stores the reference
  protected CudaResource(CudaContext context, boolean owning) {
    this.context = context;
    if (owning) {
      context.resources().add(this);
    }
  }

  /** Returns the context that it lives in. */
  public final CudaContext context() {
    return context;
  }

  /** Tells whether both it and its context are open. */
  public final boolean isOpen() {
    return open.get() && context.isOpen();
  }

  /** Throws unless it is open. */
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

  /** Frees it. A sticky error that the context has already thrown is not thrown again. */
  @Override
  public final void close() {
    if (!open.getAndSet(false) || !context.isOpen()) {
      return;
    }
    context.resources().remove(this);
    context.releasing(this::release);
  }
}
