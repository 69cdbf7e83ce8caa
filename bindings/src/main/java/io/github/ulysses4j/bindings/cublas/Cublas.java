package io.github.ulysses4j.bindings.cublas;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.cublas.raw.cublas_h;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaResource;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.internal.NvidiaLibrary;
import io.github.ulysses4j.bindings.internal.Require;
import io.github.ulysses4j.bindings.internal.SharedObject;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntSupplier;

/**
 * A cuBLAS handle, which queues matrix products on one stream. Products always accumulate in f32:
 * there is no TF32, and no partial sum in a narrower type.
 *
 * <p>Any thread may use a handle, and concurrent calls run one at a time. Its creator closes it,
 * before closing the stream.
 */
public final class Cublas extends CudaResource {

  private static final NvidiaLibrary LIBRARY =
      new NvidiaLibrary(
          "cuBLAS",
          "cublas",
          List.of("libcublas.so.13", "libcublas.so.12", "libcublas.so"),
          List.of(12, 0),
          Set.of(),
          "It comes with the CUDA toolkit, conda-forge's libcublas, or pip's nvidia-cublas.",
          Cublas::versionOf);

  private final CudaStream stream;
  private final MemorySegment handle;
  private final ReentrantLock lock = new ReentrantLock();

  /** Host memory for alpha and beta, which cuBLAS reads during the call. */
  private final MemorySegment scalars = Arena.ofAuto().allocate(JAVA_FLOAT, 2);

  private Cublas(CudaStream stream, MemorySegment handle) {
    super(stream.context(), true);
    this.stream = stream;
    this.handle = handle;
  }

  /** Tells whether the library loads. */
  public static boolean isAvailable() {
    return unavailableReason().isEmpty();
  }

  /** Returns why the library does not load, or nothing if it does. */
  public static Optional<String> unavailableReason() {
    return NvidiaLibrary.unavailableReason(LIBRARY::get);
  }

  /**
   * Loads the library, and returns its version and path. Call this before the first raw call.
   *
   * @throws LibraryUnavailableException if the library is missing, too old, or too new for the
   *     driver
   */
  public static LoadedLibrary library() {
    return LIBRARY.get();
  }

  /** Creates a handle for a stream. This allocates device memory, and so may wait for the GPU. */
  public static Cublas create(CudaStream stream) {
    LIBRARY.get();
    MemorySegment queue = stream.handle();
    MemorySegment out = Arena.ofAuto().allocate(ADDRESS);
    CublasException.check(
        stream.context().callBlocking(() -> cublas_h.cublasCreate_v2(out)), "cublasCreate_v2");
    var cublas = new Cublas(stream, out.get(ADDRESS, 0));
    try {
      cublas.run("cublasSetStream_v2", () -> cublas_h.cublasSetStream_v2(cublas.handle, queue));
      int mode =
          cublas_h.CUBLAS_DEFAULT_MATH()
              | cublas_h.CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION();
      cublas.run("cublasSetMathMode", () -> cublas_h.cublasSetMathMode(cublas.handle, mode));
      return cublas;
    } catch (RuntimeException e) {
      try (cublas) {
        throw e;
      }
    }
  }

  /** Returns the {@code cublasHandle_t}. */
  public MemorySegment handle() {
    checkOpen();
    return handle;
  }

  /**
   * Queues C = alpha A B + beta C, where A is m by k and B is k by n after any transposition. A and
   * B share a type, and C has that type or F32. With beta 0, C is not read.
   */
  public void gemm(int m, int n, int k, float alpha, Matrix a, Matrix b, float beta, Matrix c) {
    gemmStridedBatched(m, n, k, alpha, a, b, beta, c, 1);
  }

  /** Queues {@link #gemm} for a batch, with each operand advancing by its batch stride. */
  public void gemmStridedBatched(
      int m, int n, int k, float alpha, Matrix a, Matrix b, float beta, Matrix c, int batch) {
    check(m, n, k, a, b, c);
    Require.atLeast(0, batch, "The batch size");
    if (batch > 1 && m > 0 && n > 0) {
      Require.atLeast(m, c.batchStride(), "C's batch stride, which keeps the results apart,");
    }
    run(
        "cublasGemmStridedBatchedEx",
        () ->
            cublas_h.cublasGemmStridedBatchedEx(
                handle,
                a.operation(),
                b.operation(),
                m,
                n,
                k,
                scalar(0, alpha),
                a.pointer(),
                a.type().code(),
                a.leadingDimension(),
                a.batchStride(),
                b.pointer(),
                b.type().code(),
                b.leadingDimension(),
                b.batchStride(),
                scalar(1, beta),
                c.pointer(),
                c.type().code(),
                c.leadingDimension(),
                c.batchStride(),
                batch,
                cublas_h.CUBLAS_COMPUTE_32F(),
                cublas_h.CUBLAS_GEMM_DEFAULT()));
  }

  @Override
  protected void release() {
    int status = context().callBlocking(() -> cublas_h.cublasDestroy_v2(handle));
    if (context().failure().isEmpty()) {
      CublasException.check(status, "cublasDestroy_v2");
    }
  }

  private MemorySegment scalar(int index, float value) {
    scalars.setAtIndex(JAVA_FLOAT, index, value);
    return scalars.asSlice((long) index * Float.BYTES);
  }

  private void run(String name, IntSupplier call) {
    lock.lock();
    try {
      checkOpen();
      var _ = stream.handle(); // throws once the stream is closed
      CublasException.check(context().call(call), name);
    } finally {
      lock.unlock();
    }
  }

  private static void check(int m, int n, int k, Matrix a, Matrix b, Matrix c) {
    Require.atLeast(0, m, "m");
    Require.atLeast(0, n, "n");
    Require.atLeast(0, k, "k");
    if (a.type() != b.type() || (c.type() != a.type() && c.type() != CublasType.F32)) {
      throw new IllegalArgumentException(
          "A is %s, B is %s and C is %s, but A and B must share a type, and C must have that type or F32."
              .formatted(a.type(), b.type(), c.type()));
    }
    if (c.transposed()) {
      throw new IllegalArgumentException(
          "C cannot be transposed. Swap A and B and transpose both, which computes the transpose of C.");
    }
    a.check("A", m, k);
    b.check("B", k, n);
    c.check("C", m, n);
  }

  /**
   * Reads a candidate's version. Rejects a cuBLAS for a later major CUDA version than the driver's,
   * which would load but then fail to create a handle.
   */
  private static List<Integer> versionOf(SharedObject library) throws IOException {
    int major = library.query("cublasGetProperty", cublas_h.MAJOR_VERSION());
    if (NvidiaLibrary.unavailableReason(Cuda::library).isEmpty()
        && major > Cuda.driverVersion() / 1000) {
      throw new IOException(
          "too new: version %d needs a driver for CUDA %d, and this one is for %s"
              .formatted(major, major, Cuda.library().version()));
    }
    return List.of(
        major,
        library.query("cublasGetProperty", cublas_h.MINOR_VERSION()),
        library.query("cublasGetProperty", cublas_h.PATCH_LEVEL()));
  }
}
