package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Holds a caller's tensors while work runs on them, so that closing their arena meanwhile cannot
 * hand their memory to someone else. The views that it returns use the given device's threads.
 */
final class Held implements AutoCloseable {
  private final Device device;
  private final List<Tensor.Lease> leases = new ArrayList<>();

  Held(Device device) {
    this.device = device;
  }

  Tensor hold(Tensor tensor) {
    Tensor view = lease(tensor).on(device);
    if (device instanceof CudaDevice && tensor.device() != device) {
      throw Checks.refusal(
          "Tensor %s belongs to another device object than this attention's on %s, and nothing"
              + " orders their streams. Make the communicator on the tensor's device, or order the"
              + " streams yourself and pass tensor.on(world.device()).",
          tensor, device);
    }
    return view;
  }

  /** A GPU fetches an option's tensor from wherever it is. */
  Tensor holdOption(Tensor tensor) {
    return device instanceof CudaDevice ? lease(tensor) : hold(tensor);
  }

  private Tensor lease(Tensor tensor) {
    Tensor.Lease lease = tensor.retain();
    leases.add(lease);
    return lease.tensor();
  }

  Qkv hold(Qkv qkv) {
    return new Qkv(hold(qkv.q()), hold(qkv.k()), hold(qkv.v()));
  }

  AttentionOutput hold(AttentionOutput output) {
    return AttentionOutput.of(hold(output.out()), hold(output.lse()));
  }

  Gradients hold(Gradients gradients) {
    var held = Gradients.of(hold(gradients.dq()), hold(gradients.dk()), hold(gradients.dv()));
    return gradients.dsinks().map(dsinks -> held.withSinkGradient(hold(dsinks))).orElse(held);
  }

  AttentionCall hold(AttentionCall call) {
    AttentionOptions options = call.options();
    if (options.sinks().isPresent()) {
      options = options.withSinks(holdOption(options.sinks().get()));
    }
    if (options.blockMask().isPresent()) {
      options = options.withBlockMask(holdOption(options.blockMask().get()), options.blockSize());
    }
    return call.withInputs(hold(call.qkv()), options);
  }

  @Override
  public void close() {
    leases.forEach(Tensor.Lease::close);
  }
}
