package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.jmh.support.AttentionTensors;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.AttentionWorkload;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import org.openjdk.jmh.annotations.Param;

/** A causal attention problem whose whole tensors stay on the host, where results are checked. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public abstract class GpuAttentionState extends GpuBenchmark {
  @Param("BF16")
  public DType dtype;

  @Param("16")
  public int heads;

  @Param({"64", "128"})
  public int dim;

  AttentionWorkload work;
  AttentionTensors whole;
  private TensorArena host;

  /** Makes the inputs, for a length such as {@code 16K}. */
  final void generate(String seq) {
    work = new AttentionWorkload(dtype, SizeParam.parse(seq), heads, dim, AttentionVariant.PLAIN);
    host = TensorArena.on(Device.cpu());
    whole = AttentionTensors.random(work, host);
  }

  @Override
  void release() {
    host.close();
  }
}
