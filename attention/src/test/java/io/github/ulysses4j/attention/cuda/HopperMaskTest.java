package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import org.junit.jupiter.api.Tag;

/** The kernel throws if a call cannot run on Hopper's kernels. */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperMaskTest extends GpuMaskContract {
  @Override
  protected LocalAttention attentionOn(Device device) {
    return ConfiguredCudaKernel.hopper((CudaDevice) device);
  }

  @Override
  protected AttentionCase adapt(AttentionCase spec) {
    spec.dims(padded(spec.dim), padded(spec.valueDim));
    return spec.dtype == DType.F32 ? spec.dtype(DType.BF16) : spec;
  }

  private static int padded(int dim) {
    return Math.ceilDiv(Math.min(dim, 256), 8) * 8;
  }
}
