package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Retains a caller's tensors while work runs on them, so that closing their arena meanwhile cannot
 * hand their memory to someone else. The views that it returns use the given device's threads.
 */
public final class TensorLeases implements AutoCloseable {
  private final Device device;
  private final List<Tensor.Lease> leases = new ArrayList<>();

  public TensorLeases(Device device) {
    this.device = device;
  }

  public Tensor hold(Tensor tensor) {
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

  public Qkv hold(Qkv qkv) {
    return new Qkv(hold(qkv.q()), hold(qkv.k()), hold(qkv.v()));
  }

  public ForwardResult hold(AttentionOutput output) {
    return new ForwardResult(hold(output.out()), hold(output.lse()));
  }

  public Gradients hold(Gradients gradients) {
    var held = Gradients.of(hold(gradients.dq()), hold(gradients.dk()), hold(gradients.dv()));
    held = gradients.dsinks().map(this::hold).map(held::withSinkGradient).orElse(held);
    return gradients.dbias().map(this::hold).map(held::withBiasGradient).orElse(held);
  }

  /** Holds a tensor of the options. A GPU kernel accepts those on any device, and copies them. */
  public Tensor holdOption(Tensor tensor) {
    return device instanceof CudaDevice ? lease(tensor) : hold(tensor);
  }

  private Tensor lease(Tensor tensor) {
    Tensor.Lease lease = tensor.retain();
    leases.add(lease);
    return lease.tensor();
  }

  @Override
  public void close() {
    leases.forEach(Tensor.Lease::close);
  }
}
