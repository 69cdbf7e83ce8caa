package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * One rank's program for one call: its rounds and local work in order, and the memory that they
 * need. The calling thread builds it, then hands it to the thread that runs it. On a GPU, the views
 * that it gives out work on the communication stream.
 */
final class CallProgram implements AutoCloseable {
  private final Transport transport;
  private final Device stream;
  private final TensorArena scratch;
  private final TensorArena hostScratch;
  private final Map<Tensor, Tensor> held = new HashMap<>();
  private final List<Tensor.Lease> leases = new ArrayList<>();
  private final List<Runnable> steps = new ArrayList<>();
  private Runnable onArrival = () -> {};
  private String call = "";
  private long bytes;
  private long auxiliaryBytes;
  private boolean blocksHost;

  CallProgram(Transport transport, Device device) {
    this.transport = transport;
    this.stream = device.communication();
    this.scratch = TensorArena.on(device);
    this.hostScratch = device instanceof CudaDevice gpu ? TensorArena.on(gpu.pinned()) : scratch;
  }

  int rank() {
    return transport.rank();
  }

  int size() {
    return transport.size();
  }

  /** Returns the name of the communicator's method, such as {@code allReduce}. */
  String name() {
    int arguments = call.indexOf('(');
    return arguments < 0 ? call : call.substring(0, arguments);
  }

  long bytes() {
    return bytes;
  }

  long auxiliaryBytes() {
    return auxiliaryBytes;
  }

  /** Returns whether waiting for this call means waiting on the host, even on a GPU. */
  boolean blocksHost() {
    return blocksHost;
  }

  /** Returns the same elements as a tensor that is open until this operation is closed. */
  Tensor hold(Tensor tensor) {
    return held.computeIfAbsent(tensor, this::lease);
  }

  Tensor allocate(DType dtype, long... shape) {
    return onStream(scratch.allocate(dtype, shape));
  }

  /** Appends a round with no views. With {@code onHost}, the call ends only once all have come. */
  void meet(String call, boolean onHost) {
    transfer(Round.Kind.COLLECTIVE, call, new Transfers());
    if (onHost && !transport.kind().meetsOnHost()) {
      compute(stream::synchronize);
    }
    blocksHost = onHost || transport.kind().meetsOnHost();
  }

  /** Appends a round, and holds its views. */
  void transfer(Round.Kind kind, String call, Transfers transfers) {
    Round round = begin(kind, call, transfers);
    if (transport.kind().usesNccl()) {
      ContiguousPacking.Packed packed =
          new ContiguousPacking(rank(), round, view -> view.device() == stream)
              .apply(this::allocate);
      compute(() -> packed.before().runWithoutNeedlessKernel(stream));
      append(packed.round());
      compute(() -> packed.after().runOn(stream));
    } else if (transport.kind() == Transport.Kind.LINK) {
      long staged = StagingSlots.of(rank(), round, ViewBytes::isReachable).blockBytes();
      append(staged == 0 ? round : round.withStaging(hostScratch.allocate(DType.U8, staged)));
    } else {
      append(round);
    }
  }

  /** Appends an exchange whose views the receivers' GPUs compare. See {@link LabeledPacking}. */
  void transferLabeled(
      String call, Transfers transfers, List<Integer> worldRanks, DataChecks checks) {
    var packing =
        new LabeledPacking(rank(), worldRanks, begin(Round.Kind.EXCHANGE, call, transfers));
    LabeledPacking.Packed packed = packing.apply(allocate(DType.I64, packing.blockWords()), checks);
    compute(packed.before());
    append(packed.round());
    compute(packed.after());
    auxiliaryBytes += (long) LabeledPacking.HEADER_BYTES * packed.round().sends().size();
  }

  /** Holds a round's views, and counts its bytes. */
  private Round begin(Round.Kind kind, String call, Transfers transfers) {
    this.call = call;
    var round = new Round(kind, call, holdAll(transfers.sends()), holdAll(transfers.receives()));
    if (kind == Round.Kind.COLLECTIVE) {
      auxiliaryBytes += transport.kind().fingerprintBytes() * (size() - 1);
    }
    for (Transfer send : round.sends()) {
      long sent = send.peer() == rank() ? 0 : send.view().byteSize();
      if (send.auxiliary()) {
        auxiliaryBytes += sent;
      } else {
        bytes += sent;
      }
    }
    return round;
  }

  /** Appends local work, on tensors that this operation holds or has allocated. */
  void compute(Runnable work) {
    steps.add(work);
  }

  /** See {@link Transport#transfer} for {@code onArrival}. */
  void run(Runnable onArrival) {
    this.onArrival = onArrival;
    steps.forEach(Runnable::run);
  }

  @Override
  public void close() {
    steps.clear();
    held.clear();
    leases.forEach(Tensor.Lease::close);
    leases.clear();
    scratch.close();
    hostScratch.close();
  }

  private void append(Round round) {
    boolean first = round.kind() != Round.Kind.FOLLOW_UP;
    steps.add(() -> transport.transfer(round, first ? onArrival : () -> {}));
  }

  private Tensor lease(Tensor tensor) {
    Tensor.Lease lease = tensor.retain();
    leases.add(lease);
    blocksHost |= tensor.elementCount() > 0 && !(tensor.device() instanceof CudaDevice);
    return onStream(lease.tensor());
  }

  /** Host tensors, and those of another device, stay where they are. */
  private Tensor onStream(Tensor tensor) {
    return tensor.device() instanceof CudaDevice gpu && gpu.communication() == stream
        ? tensor.on(stream)
        : tensor;
  }

  private List<Transfer> holdAll(List<Transfer> transfers) {
    return transfers.stream().map(each -> each.withView(hold(each.view()))).toList();
  }
}
