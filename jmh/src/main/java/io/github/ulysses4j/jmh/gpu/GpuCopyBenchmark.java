package io.github.ulysses4j.jmh.gpu;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/**
 * Copies to, from and within a GPU. {@code WITHIN} is the driver's own copy on the device, and so
 * the limit for the other routes.
 */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuCopyBenchmark extends GpuBenchmark {
  /** Where the bytes go. */
  public enum Route {
    WITHIN,
    STRIDED,
    CAST,
    PINNED_UPLOAD,
    PINNED_DOWNLOAD,
    PAGEABLE_UPLOAD,
    PAGEABLE_DOWNLOAD
  }

  private static final long HEADS = 4;
  private static final long DIM = 64;

  @Param public Route route;

  /** The size of the source. */
  @Param("256M")
  public String bytes;

  private TensorArena host;
  private Tensor source;
  private Tensor target;

  @Override
  void prepare() {
    boolean pinned = route == Route.PINNED_UPLOAD || route == Route.PINNED_DOWNLOAD;
    boolean up = route == Route.PINNED_UPLOAD || route == Route.PAGEABLE_UPLOAD;
    boolean down = route == Route.PINNED_DOWNLOAD || route == Route.PAGEABLE_DOWNLOAD;
    host = TensorArena.on(pinned ? device.pinned() : Device.cpu());
    long tokens = SizeParam.parse(bytes) / Float.BYTES / HEADS / DIM;
    Tensor values = Tensor.wrap(smallNumbers(tokens * HEADS * DIM), tokens, HEADS, DIM);
    source = (up ? host : arena).copyOf(values);
    target =
        route == Route.STRIDED
            ? arena.allocate(F32, HEADS, tokens, DIM).transpose(0, 1)
            : (down ? host : arena).allocate(route == Route.CAST ? BF16 : F32, source.shape());
    target.fill(Double.NaN);
  }

  @Benchmark
  public void copy() {
    target.copyFrom(source);
    device.synchronize();
  }

  @Override
  void check() {
    expect("the copy", target, smallNumbers(target.elementCount()));
  }

  @Override
  void release() {
    host.close();
  }
}
