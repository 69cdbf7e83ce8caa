package io.github.ulysses4j.memory.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Scratch;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.cuda.ViewPairLauncher.Work;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/**
 * Finds a way for each copy or add that a GPU takes part in. What its kernels cannot address goes
 * through a contiguous buffer of the source's type, so conversions happen on the target's side.
 */
final class CudaElementwise {
  /** The most that is uploaded in kernel parameters, without a wait. */
  private static final long PARCEL_BYTES = 64 << 10;

  /** The most that passes through a buffer at once. No pool counts these buffers. */
  private static final long PIECE_BYTES = 16 << 20;

  private final CudaDevice device;
  private final Work work;

  CudaElementwise(CudaDevice device, Work work) {
    this.device = device;
    this.work = work;
  }

  void run(List<ViewPair> moves) {
    List<CudaDevice> others =
        moves.stream()
            .<CudaDevice>mapMulti(
                (move, found) -> {
                  if (move.source().device() instanceof CudaDevice other && other != device) {
                    found.accept(other);
                  }
                })
            .distinct()
            .toList();
    others.forEach(device::follow);
    var direct = new ViewPairLauncher(device, work);
    for (ViewPair move : moves) {
      if (move.target().elementCount() == 0) {
        continue;
      }
      if (device.canAddress(move.target()) && device.canAddress(move.source()) && !isOnHost(move)) {
        direct.add(move);
      } else {
        runAlone(move);
      }
    }
    direct.launch();
    others.forEach(other -> other.follow(device));
  }

  private static boolean isOnHost(Tensor tensor) {
    return !(tensor.device() instanceof CudaDevice);
  }

  private static boolean isOnHost(ViewPair move) {
    return isOnHost(move.target()) && isOnHost(move.source());
  }

  private void runAlone(ViewPair move) {
    if (isOnHost(move)) {
      apply(move.target(), move.source());
    } else if (isOnHost(move.target())) {
      inPieces(move, this::download);
    } else if (!isOnHost(move.source())) {
      inPieces(move, this::fetchFromPeer);
    } else if (work == Work.COPY && isOneElement(move.source())) {
      fill(move.target(), move.source());
    } else {
      inPieces(move, this::upload);
    }
  }

  private void inPieces(ViewPair move, Consumer<ViewPair> piece) {
    move.split(part -> isOneRun(part) || part.source().byteSize() <= PIECE_BYTES, piece);
  }

  /** Returns whether the driver can do the whole job from the memory as it lies. */
  private boolean isOneRun(ViewPair move) {
    return work == Work.COPY
        && move.isPlainCopy()
        && isNative(move.source())
        && isNative(move.target());
  }

  private static boolean isNative(Tensor tensor) {
    return !isOnHost(tensor) || tensor.span().isNative();
  }

  private static boolean isOneElement(Tensor tensor) {
    return IntStream.range(0, tensor.axes())
        .allMatch(axis -> tensor.size(axis) == 1 || tensor.stride(axis) == 0);
  }

  private void fill(Tensor target, Tensor source) {
    // The element in the target's type, as often as fits in a long.
    long[] shape = {Long.BYTES / target.dtype().byteSize()};
    MemorySegment pattern = MemorySegment.ofArray(new long[1]);
    Tensor.wrap(pattern, target.dtype(), shape)
        .copyFrom(Tensor.wrap(source.span(), source.dtype(), shape, new long[1]));
    ViewPairLauncher.fill(device, target, pattern.get(JAVA_LONG_UNALIGNED, 0));
  }

  private void upload(ViewPair move) {
    Tensor target = move.target();
    if (work == Work.COPY && target.isContiguous() && move.keepsType()) {
      send(target, move.source());
      return;
    }
    try (var buffer = new Scratch(device, move.source())) {
      send(buffer.tensor, move.source());
      apply(target, buffer.tensor);
    }
  }

  private void send(Tensor contiguous, Tensor source) {
    long bytes = source.byteSize();
    if (bytes <= PARCEL_BYTES && device.resources().kernels.areLoaded()) {
      MemorySegment packed = MemorySegment.ofArray(new byte[(int) bytes]);
      Tensor.wrap(packed, source.dtype(), source.shape()).copyFrom(source);
      device.submit(
          List.of(contiguous),
          stream -> device.resources().kernels.write(stream, contiguous.address(), packed));
      return;
    }
    withNativeRun(
        source,
        run -> {
          if (run != source) {
            run.copyFrom(source);
          }
          device.synchronize(); // as in receive
          device.submit(List.of(contiguous), s -> s.copyToDevice(contiguous.address(), run.span()));
          device
              .synchronize(); // the caller's memory may be pinned, and then the copy is only queued
        });
  }

  private void download(ViewPair move) {
    Tensor source = move.source();
    if (source.isContiguous()) {
      receive(move.target(), source);
      return;
    }
    try (var buffer = new Scratch(device, source)) {
      device.copy(List.of(new ViewPair(buffer.tensor, source)));
      receive(move.target(), buffer.tensor);
    }
  }

  private void receive(Tensor target, Tensor contiguous) {
    boolean asItIs = work == Work.COPY && target.dtype() == contiguous.dtype();
    withNativeRun(
        asItIs ? target : contiguous,
        run -> {
          device.synchronize(); // a wait inside the copy would pin a virtual thread's carrier
          device.submit(List.of(contiguous), s -> s.copyToHost(run.span(), contiguous.address()));
          device.synchronize();
          if (run != target) {
            apply(target, run);
          }
        });
  }

  /** Gives the tensor itself if it is one run of native host memory, or else a buffer like it. */
  private static void withNativeRun(Tensor like, Consumer<Tensor> body) {
    if (isOnHost(like) && like.isContiguous() && isNative(like)) {
      body.accept(like);
      return;
    }
    try (Arena arena = Arena.ofShared()) {
      body.accept(Tensor.wrap(arena.allocate(like.byteSize(), 64), like.dtype(), like.shape()));
    }
  }

  private void fetchFromPeer(ViewPair move) {
    var peer = (CudaDevice) move.source().device();
    if (isOneRun(move)) {
      copyAcross(move.target(), move.source(), peer);
      return;
    }
    try (var packed = new Scratch(peer, move.source());
        var arrived = new Scratch(device, move.source())) {
      packed.tensor.copyFrom(move.source());
      copyAcross(arrived.tensor, packed.tensor, peer);
      apply(move.target(), arrived.tensor);
    }
  }

  private void copyAcross(Tensor target, Tensor source, CudaDevice peer) {
    device.follow(peer);
    device.submit(
        List.of(target),
        s ->
            s.copyPeer(
                target.address(),
                device.context(),
                source.address(),
                peer.context(),
                source.byteSize()));
    peer.submit(List.of(source), _ -> peer.follow(device));
  }

  private void apply(Tensor target, Tensor source) {
    if (work == Work.ADD) {
      target.add(source);
    } else {
      target.copyFrom(source);
    }
  }
}
