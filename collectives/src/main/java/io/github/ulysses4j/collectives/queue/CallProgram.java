package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.collectives.transport.Transport;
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
 * One rank's program for one call: its rounds and its local work in order, and the memory that they
 * need. The calling thread builds it, and then hands it to the communication thread, which runs it.
 * On a GPU, the views that it returns work on the communication stream.
 */
public final class CallProgram implements Transport.CallContext, AutoCloseable {
  final int rank;
  final int size;
  private final Transport transport;
  private final DataChecks dataChecks;
  private final Device stream;
  private final TensorArena scratch;
  private final TensorArena hostScratch;
  private final Map<Tensor, Tensor> held = new HashMap<>();
  private final List<Tensor.Lease> leases = new ArrayList<>();
  private final List<Runnable> steps = new ArrayList<>();
  private Runnable onArrival = () -> {};
  private String call = "";
  long bytes;
  long auxiliaryBytes;
  private boolean blocksHost;

  CallProgram(Transport transport, Device device, DataChecks dataChecks) {
    this.rank = transport.rank;
    this.size = transport.size;
    this.transport = transport;
    this.dataChecks = dataChecks;
    this.stream = device.communication();
    this.scratch = TensorArena.on(device);
    this.hostScratch = device instanceof CudaDevice gpu ? TensorArena.on(gpu.pinned()) : scratch;
  }

  /** Returns the name of the communicator's method, such as {@code allReduce}. */
  String name() {
    int arguments = call.indexOf('(');
    return arguments < 0 ? call : call.substring(0, arguments);
  }

  /** Returns whether waiting for this call means waiting on the host, even on a GPU. */
  boolean blocksHost() {
    return blocksHost;
  }

  /** Returns the same elements as a tensor that stays open until this program is closed. */
  public Tensor hold(Tensor tensor) {
    return held.computeIfAbsent(tensor, this::lease);
  }

  @Override
  public Device stream() {
    return stream;
  }

  @Override
  public Tensor allocate(DType dtype, long... shape) {
    return onStream(scratch.allocate(dtype, shape));
  }

  @Override
  public Tensor allocateOnHost(long length) {
    return hostScratch.allocate(DType.U8, length);
  }

  @Override
  public DataChecks dataChecks() {
    return dataChecks;
  }

  @Override
  public void addAuxiliaryBytes(long count) {
    auxiliaryBytes += count;
  }

  /**
   * Appends a group-wide round with no views. With {@code onHost}, a wait for the call blocks the
   * host until all ranks have arrived, on every transport.
   */
  public void meet(String call, boolean onHost) {
    transfer(Round.Kind.COLLECTIVE, call, new TransferList());
    if (onHost && !transport.traits.meetsOnHost()) {
      compute(stream::synchronize);
    }
    blocksHost = onHost || transport.traits.meetsOnHost();
  }

  /** Appends a round, holds its views and counts its bytes. See {@link Transport#prepare}. */
  void transfer(Round.Kind kind, String call, TransferList transfers, boolean compareViews) {
    this.call = call;
    var round = new Round(kind, call, holdAll(transfers.sends()), holdAll(transfers.receives()));
    if (kind == Round.Kind.COLLECTIVE) {
      auxiliaryBytes += transport.traits.fingerprintBytes() * (size - 1);
    }
    for (Transfer send : round.sends()) {
      long sent = send.peer() == rank ? 0 : send.view().byteSize();
      if (send.auxiliary()) {
        auxiliaryBytes += sent;
      } else {
        bytes += sent;
      }
    }
    Transport.PreparedRound prepared = transport.prepare(round, compareViews, this);
    steps.add(() -> prepared.run(kind == Round.Kind.FOLLOW_UP ? () -> {} : onArrival));
  }

  public void transfer(Round.Kind kind, String call, TransferList transfers) {
    transfer(kind, call, transfers, false);
  }

  /** Appends local work, on tensors that this program holds or has allocated. */
  public void compute(Runnable work) {
    steps.add(work);
  }

  /** See {@link Transport.PreparedRound#run} for {@code onArrival}. */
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

  private Tensor lease(Tensor tensor) {
    Tensor.Lease lease = tensor.retain();
    leases.add(lease);
    blocksHost |= tensor.elementCount() > 0 && !(tensor.device() instanceof CudaDevice);
    return onStream(lease.tensor());
  }

  /** Rebinds a view on this rank's GPU to the communication stream. Any other view is unchanged. */
  private Tensor onStream(Tensor tensor) {
    return tensor.device() instanceof CudaDevice gpu && gpu.communication() == stream
        ? tensor.on(stream)
        : tensor;
  }

  private List<Transfer> holdAll(List<Transfer> transfers) {
    return transfers.stream().map(each -> each.withView(hold(each.view()))).toList();
  }
}
