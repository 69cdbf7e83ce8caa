package io.github.ulysses4j.transformer.kernels;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.IntStream;

/**
 * Launches the kernels of {@code src/main/cuda/transformer.cu}, through the library's public API.
 * The build compiles them into this module's jar.
 */
final class CudaKernels implements Kernels {
  private static final String IMAGE = "META-INF/ulysses4j/kernels/transformer.fatbin";
  private static final int THREADS = 256;
  private static final int CHUNK = 8 * THREADS;
  private static final int MOST_SUM_BLOCKS = 1024;

  private enum Kernel {
    EMBED,
    EMBED_BACKWARD,
    RMS_NORM,
    RMS_NORM_BACKWARD,
    ROTATE,
    SWIGLU,
    SWIGLU_BACKWARD,
    CROSS_ENTROPY,
    SUM_OF_SQUARES,
    ADAMW
  }

  /**
   * Marks a tensor that the kernel takes as a bare pointer. Other tensors are passed as the struct
   * {@code Matrix}.
   */
  private record Pointer(Tensor vector) {}

  private final CudaDevice device;
  private final Map<Kernel, CudaFunction> functions = new EnumMap<>(Kernel.class);

  CudaKernels(CudaDevice device) {
    this.device = device;
    CudaModule module = device.load(image());
    for (Kernel kernel : Kernel.values()) {
      functions.put(kernel, module.function(kernel.name().toLowerCase(Locale.ROOT)));
    }
  }

  private static byte[] image() {
    try (InputStream in = CudaKernels.class.getClassLoader().getResourceAsStream(IMAGE)) {
      if (in == null) {
        throw new LibraryUnavailableException(
            "There is no %s on the class path. Build where nvcc is on PATH, or train on the CPU."
                .formatted(IMAGE));
      }
      return in.readAllBytes();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  @Override
  public void embed(Tensor x, Tensor table, int[] ids) {
    try (var arena = TensorArena.on(device)) {
      launch(Kernel.EMBED, ids.length, x, table, upload(ids, arena), width(x));
    }
  }

  /** Sorting by id lets one block sum each row of the table, with no atomics. */
  @Override
  public void embedBackward(Tensor dtable, Tensor dx, int[] ids, int frozen) {
    long[] sorted =
        IntStream.range(0, ids.length)
            .filter(token -> ids[token] != frozen)
            .mapToLong(token -> ((long) ids[token] << 32) | token)
            .sorted()
            .toArray();
    int[] starts =
        IntStream.rangeClosed(0, sorted.length)
            .filter(i -> i == 0 || i == sorted.length || sorted[i] >> 32 != sorted[i - 1] >> 32)
            .toArray();
    try (var arena = TensorArena.on(device)) {
      Tensor order =
          arena.copyOf(Tensor.wrap(MemorySegment.ofArray(sorted), DType.I64, sorted.length));
      launch(
          Kernel.EMBED_BACKWARD,
          starts.length - 1,
          dtable,
          dx,
          new Pointer(order),
          upload(starts, arena),
          width(dx));
    }
  }

  @Override
  public void rmsNorm(Tensor y, Tensor x, Tensor weight, float eps) {
    int width = (int) weight.size(0);
    int groups = width(x) / width;
    int lanes = lanesOfNorm(width);
    long blocks = Math.ceilDiv(x.size(0) * groups, THREADS / lanes);
    launch(Kernel.RMS_NORM, blocks, y, x, weight, x.size(0), groups, width, lanes, eps);
  }

  @Override
  public void rmsNormBackward(Tensor dy, Tensor terms, Tensor x, Tensor weight, float eps) {
    int width = (int) weight.size(0);
    int groups = width(x) / width;
    int lanes = lanesOfNorm(width);
    long blocks = Math.ceilDiv(x.size(0) * groups, THREADS / lanes);
    launch(
        Kernel.RMS_NORM_BACKWARD,
        blocks,
        dy,
        terms,
        x,
        weight,
        x.size(0),
        groups,
        width,
        lanes,
        eps);
  }

  /** A head has too few vectors of 8 elements to keep a whole warp's loads in flight. */
  private static int lanesOfNorm(int width) {
    return width <= 256 ? 8 : 32;
  }

  @Override
  public void rotate(Tensor x, Tensor positions, Tensor turns, float scale, boolean backward) {
    int half = Objects.checkIndex((int) turns.size(0), THREADS + 1); // a thread for each angle
    launch(
        Kernel.ROTATE,
        x.size(0),
        x,
        new Pointer(positions),
        new Pointer(turns),
        width(x) / (2 * half),
        half,
        scale,
        backward ? -scale : scale);
  }

  @Override
  public void swiglu(Tensor y, Tensor gateUp) {
    launch(Kernel.SWIGLU, y.size(0), y, gateUp, width(y));
  }

  @Override
  public void swigluBackward(Tensor gateUp, Tensor dy) {
    launch(Kernel.SWIGLU_BACKWARD, dy.size(0), gateUp, dy, width(dy));
  }

  @Override
  public void crossEntropy(Tensor losses, Tensor dlogits, Tensor logits, Tensor targets) {
    launch(
        Kernel.CROSS_ENTROPY,
        logits.size(0),
        new Pointer(losses),
        dlogits,
        logits,
        new Pointer(targets),
        width(logits));
  }

  @Override
  public double sumOfSquares(List<Tensor> vectors) {
    try (var arena = TensorArena.on(device)) {
      Tensor partial = arena.allocate(DType.F32, vectors.size(), MOST_SUM_BLOCKS).fill(0);
      for (int i = 0; i < vectors.size(); i++) {
        long count = vectors.get(i).size(0);
        long blocks = Math.min(Math.ceilDiv(count, 4 * CHUNK), MOST_SUM_BLOCKS);
        launch(
            Kernel.SUM_OF_SQUARES,
            blocks,
            new Pointer(partial.select(0, i)),
            new Pointer(vectors.get(i)),
            count);
      }
      double sum = 0;
      for (float value : partial.toFloatArray()) {
        sum += value;
      }
      return sum;
    }
  }

  @Override
  public void adamW(Tensor weights, Tensor means, Tensor squares, Tensor gradients, Update u) {
    float[] constants = {
      u.gradientScale(), u.keep(), u.rate1(), u.rate2(), u.stepSize(), u.rootCorrection(), u.eps()
    };
    launch(
        Kernel.ADAMW,
        Math.ceilDiv(weights.size(0), CHUNK),
        new Pointer(weights),
        new Pointer(means),
        new Pointer(squares),
        new Pointer(gradients),
        weights.size(0),
        MemorySegment.ofArray(constants));
  }

  private static int width(Tensor matrix) {
    return (int) matrix.size(1);
  }

  private static Pointer upload(int[] values, TensorArena arena) {
    return new Pointer(
        arena.copyOf(Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length)));
  }

  private void launch(Kernel kernel, long blocks, Object... arguments) {
    if (blocks == 0) {
      return;
    }
    var used = new ArrayList<Tensor>();
    Object[] values = arguments.clone();
    for (int i = 0; i < values.length; i++) {
      if (values[i] instanceof Pointer(Tensor vector)) {
        used.add(vector);
        values[i] = device.addressOf(vector);
      } else if (values[i] instanceof Tensor matrix) {
        used.add(matrix);
        long isBf16 = matrix.dtype() == DType.BF16 ? 1 : 0;
        values[i] =
            MemorySegment.ofArray(new long[] {device.addressOf(matrix), matrix.stride(0), isBf16});
      }
    }
    CudaFunction function = Objects.requireNonNull(functions.get(kernel));
    Dim3 grid = Dim3.of(Math.toIntExact(blocks));
    device.submit(used, stream -> function.launch(stream, grid, Dim3.of(THREADS), 0, values));
  }
}
