package io.github.ulysses4j.memory.cuda;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Event;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/**
 * Chooses how to run each copy or add that involves a GPU. Pairs that the GPU's kernels can address
 * go to a {@link ViewPairLauncher}. Any other pair passes through a contiguous buffer of the
 * source's type, so the conversion happens on the target's side.
 */
public record CudaElementwise(CudaDevice device, Mode mode) {
  public enum Mode {
    COPY,
    ADD
  }

  /** Uploads of up to this size travel in kernel parameters, so the host does not wait. */
  private static final long INLINE_UPLOAD_BYTES = 64 << 10;

  /** The largest staging buffer. No pool counts these buffers, so they must stay small. */
  private static final long STAGING_BYTES = 16 << 20;

  public void run(List<ViewPair> pairs) {
    var others = new LinkedHashSet<CudaDevice>();
    for (ViewPair pair : pairs) {
      if (pair.source().device() instanceof CudaDevice other) {
        others.add(other);
      }
    }
    others.forEach(other -> orderAfter(device, other));
    var direct = new ArrayList<ViewPair>();
    for (ViewPair pair : pairs) {
      if (pair.target().elementCount() == 0) {
        continue;
      }
      if (INTERNALS.canAddress(device, pair.target())
          && INTERNALS.canAddress(device, pair.source())
          && !isOnHost(pair)) {
        direct.add(pair);
      } else {
        runIndirectly(pair);
      }
    }
    ViewPairLauncher.run(device, mode, direct);
    others.forEach(other -> orderAfter(other, device));
  }

  /** Makes the later work of one stream wait for all that another has queued so far. */
  public static void orderAfter(CudaDevice waiting, CudaDevice earlier) {
    if (waiting != earlier) {
      try (Event event = earlier.record()) {
        waiting.waitFor(event);
      }
    }
  }

  private static boolean isOnHost(Tensor tensor) {
    return !(tensor.device() instanceof CudaDevice);
  }

  private static boolean isOnHost(ViewPair pair) {
    return isOnHost(pair.target()) && isOnHost(pair.source());
  }

  private void runIndirectly(ViewPair pair) {
    if (isOnHost(pair)) {
      apply(pair.target(), pair.source());
    } else if (isOnHost(pair.target())) {
      inPieces(pair, this::download);
    } else if (!isOnHost(pair.source())) {
      inPieces(pair, this::fetchFromPeer);
    } else if (mode == Mode.COPY && isOneElement(pair.source())) {
      fill(pair.target(), pair.source());
    } else {
      inPieces(pair, this::upload);
    }
  }

  private void inPieces(ViewPair pair, Consumer<ViewPair> piece) {
    pair.split(part -> isOneMemcpy(part) || part.source().byteSize() <= STAGING_BYTES, piece);
  }

  /** Returns whether one memcpy of the driver can do the work, with no staging buffer. */
  private boolean isOneMemcpy(ViewPair pair) {
    return mode == Mode.COPY
        && pair.isPlainCopy()
        && isNative(pair.source())
        && isNative(pair.target());
  }

  private static boolean isNative(Tensor tensor) {
    return !isOnHost(tensor) || INTERNALS.span(tensor).isNative();
  }

  private static boolean isOneElement(Tensor tensor) {
    return IntStream.range(0, tensor.axes())
        .allMatch(axis -> tensor.size(axis) == 1 || tensor.stride(axis) == 0);
  }

  private void fill(Tensor target, Tensor source) {
    // The element, converted to the target's type and repeated to fill a long.
    long[] shape = {Long.BYTES / target.dtype().byteSize()};
    MemorySegment pattern = MemorySegment.ofArray(new long[1]);
    Tensor.wrap(pattern, target.dtype(), shape)
        .copyFrom(Tensor.wrap(INTERNALS.span(source), source.dtype(), shape, new long[1]));
    ViewPairLauncher.fill(device, target, pattern.get(JAVA_LONG_UNALIGNED, 0));
  }

  private void upload(ViewPair pair) {
    Tensor target = pair.target();
    if (mode == Mode.COPY && target.isContiguous() && pair.keepsType()) {
      send(target, pair.source());
      return;
    }
    try (var buffer = INTERNALS.scratch(device, pair.source())) {
      send(buffer.tensor(), pair.source());
      apply(target, buffer.tensor());
    }
  }

  private void send(Tensor contiguous, Tensor source) {
    long bytes = source.byteSize();
    if (bytes <= INLINE_UPLOAD_BYTES && INTERNALS.kernels(device).areLoaded()) {
      MemorySegment packed = MemorySegment.ofArray(new byte[(int) bytes]);
      Tensor.wrap(packed, source.dtype(), source.shape()).copyFrom(source);
      device.submit(
          List.of(contiguous),
          stream -> INTERNALS.kernels(device).write(stream, INTERNALS.address(contiguous), packed));
      return;
    }
    withContiguousHostMemory(
        source,
        host -> {
          if (host != source) {
            host.copyFrom(source);
          }
          device.synchronize(); // a wait inside the copy would pin a virtual thread's carrier
          device.submit(
              List.of(contiguous),
              s -> s.copyToDevice(INTERNALS.address(contiguous), INTERNALS.span(host)));
          device.synchronize(); // if the source is pinned, the copy was only queued
        });
  }

  private void download(ViewPair pair) {
    Tensor source = pair.source();
    if (source.isContiguous()) {
      receive(pair.target(), source);
      return;
    }
    try (var buffer = INTERNALS.scratch(device, source)) {
      buffer.tensor().copyFrom(source);
      receive(pair.target(), buffer.tensor());
    }
  }

  private void receive(Tensor target, Tensor contiguous) {
    boolean unconverted = mode == Mode.COPY && target.dtype() == contiguous.dtype();
    withContiguousHostMemory(
        unconverted ? target : contiguous,
        host -> {
          device.synchronize(); // a wait inside the copy would pin a virtual thread's carrier
          device.submit(
              List.of(contiguous),
              s -> s.copyToHost(INTERNALS.span(host), INTERNALS.address(contiguous)));
          device.synchronize();
          if (host != target) {
            apply(target, host);
          }
        });
  }

  /**
   * Runs the body on the tensor itself if it is contiguous native host memory, or else on a host
   * buffer of the same type and shape.
   */
  private static void withContiguousHostMemory(Tensor like, Consumer<Tensor> body) {
    if (isOnHost(like) && like.isContiguous() && isNative(like)) {
      body.accept(like);
      return;
    }
    try (Arena arena = Arena.ofShared()) {
      body.accept(Tensor.wrap(arena.allocate(like.byteSize(), 64), like.dtype(), like.shape()));
    }
  }

  private void fetchFromPeer(ViewPair pair) {
    var peer = (CudaDevice) pair.source().device();
    if (isOneMemcpy(pair)) {
      copyAcross(pair.target(), pair.source(), peer);
      return;
    }
    try (var packed = INTERNALS.scratch(peer, pair.source());
        var arrived = INTERNALS.scratch(device, pair.source())) {
      packed.tensor().copyFrom(pair.source());
      copyAcross(arrived.tensor(), packed.tensor(), peer);
      apply(pair.target(), arrived.tensor());
    }
  }

  private void copyAcross(Tensor target, Tensor source, CudaDevice peer) {
    orderAfter(device, peer);
    long to = INTERNALS.address(target);
    long from = INTERNALS.address(source);
    long bytes = source.byteSize();
    device.submit(
        List.of(target), s -> s.copyPeer(to, device.context(), from, peer.context(), bytes));
    peer.submit(List.of(source), _ -> orderAfter(peer, device));
  }

  private void apply(Tensor target, Tensor source) {
    if (mode == Mode.ADD) {
      target.add(source);
    } else {
      target.copyFrom(source);
    }
  }
}
