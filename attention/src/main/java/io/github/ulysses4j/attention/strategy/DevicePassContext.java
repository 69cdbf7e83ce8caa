package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/** Really runs a pass, on a communicator and its device. */
public final class DevicePassContext extends PassContext {
  private final Communicator world;
  private final LocalAttention kernel;
  private final TensorArena scratch;

  /** {@code kept} holds tensors for a later backward pass, if one can follow. */
  public DevicePassContext(Communicator world, LocalAttention kernel, @Nullable TensorArena kept) {
    this(world, kernel, kept, TensorArena.on(world.device()));
  }

  private DevicePassContext(
      Communicator world, LocalAttention kernel, @Nullable TensorArena kept, TensorArena scratch) {
    super(ScratchMemory.of(scratch), kept == null ? null : kept::allocate);
    this.world = world;
    this.kernel = kernel;
    this.scratch = scratch;
  }

  @Override
  protected Runnable start(Exchange exchange) {
    Handle handle =
        exchange.involvesEveryRank()
            ? world.allToAll(exchange.transfers())
            : InternalCalls.exchangeAgreed(world, exchange.transfers());
    return handle::await;
  }

  @Override
  protected void elementwise(String name, Runnable body, Tensor... touched) {
    try (var _ = world.span(name)) {
      body.run();
    }
  }

  @Override
  protected void forward(AttentionCall call, ForwardResult into) {
    try (var _ = world.span("attention forward")) {
      kernel.forward(call, into.asOutput());
    }
  }

  @Override
  protected boolean kernelMerges() {
    return kernel instanceof MergingAttention;
  }

  @Override
  protected void forwardAndMerge(AttentionCall call, ForwardResult merged) {
    try (var _ = world.span("attention forward")) {
      ((MergingAttention) kernel).forwardAndMerge(call, merged.asOutput());
    }
  }

  @Override
  protected void backward(
      AttentionCall call, BackwardInputs upstream, Gradients into, boolean accumulate) {
    try (var _ = world.span("attention backward")) {
      if (into.dq() == upstream.dout()) {
        ((MergingAttention) kernel).backwardOverDout(call, upstream.lse(), upstream.delta(), into);
      } else {
        kernel.backward(call, upstream.dout(), upstream.lse(), upstream.delta(), into, accumulate);
      }
    }
  }

  @Override
  public void close() {
    scratch.close();
  }
}
