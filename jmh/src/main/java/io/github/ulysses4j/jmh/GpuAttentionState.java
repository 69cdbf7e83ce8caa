package io.github.ulysses4j.jmh;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import org.openjdk.jmh.annotations.Param;

/** A causal attention problem whose whole tensors stay on the host, where results are checked. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public abstract class GpuAttentionState extends GpuState {
  @Param("BF16")
  public DType dtype;

  @Param("16")
  public int heads;

  @Param({"64", "128"})
  public int dim;

  Workload work;
  AttentionTensors whole;
  private TensorArena host;

  /** Makes the inputs, for a length such as {@code 16K}. */
  final void generate(String seq) {
    work = new Workload(dtype, Sizes.parse(seq), heads, dim, Variant.PLAIN);
    host = TensorArena.on(Device.cpu());
    whole = AttentionTensors.random(work, host);
  }

  @Override
  void release() {
    host.close();
  }
}
