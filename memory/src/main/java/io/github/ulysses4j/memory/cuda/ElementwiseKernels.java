package io.github.ulysses4j.memory.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.lang.foreign.MemorySegment;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The kernels of elementwise.cu. They load as a device opens, because loading can wait for a
 * collective. A device without them still does what the driver can: contiguous copies and products.
 */
public final class ElementwiseKernels {
  public enum Kernel {
    COPY_VIEWS,
    COPY_MANY_VIEWS,
    FILL_VIEWS,
    CAST_VIEWS,
    ADD_VIEWS,
    WRITE_BYTES,
    ADD_DIGEST,
    COMPARE_ROWS
  }

  public static final int THREADS = 256;

  private static final int PARCEL_HEADER = 16;
  private static final int PARCEL_BYTES = 4000;

  private final Map<Kernel, CudaFunction> functions;
  private final String whyNot;

  private ElementwiseKernels(Map<Kernel, CudaFunction> functions, String whyNot) {
    this.functions = functions;
    this.whyNot = whyNot;
  }

  public static ElementwiseKernels load(CudaContext context, Consumer<Runnable> onRelease) {
    try {
      CudaModule module = ShippedKernels.load("elementwise", context.gpu(), context::loadModule);
      onRelease.accept(module::close);
      var functions = new EnumMap<Kernel, CudaFunction>(Kernel.class);
      for (Kernel kernel : Kernel.values()) {
        functions.put(kernel, module.function(kernel.name().toLowerCase(Locale.ROOT)));
      }
      return new ElementwiseKernels(functions, "");
    } catch (LibraryUnavailableException e) {
      return new ElementwiseKernels(Map.of(), String.valueOf(e.getMessage()));
    }
  }

  boolean areLoaded() {
    return !functions.isEmpty();
  }

  public void launch(CudaStream stream, Kernel kernel, int blocks, MemorySegment struct) {
    CudaFunction function = functions.get(kernel);
    if (function == null) {
      throw new LibraryUnavailableException(whyNot);
    }
    function.launch(stream, Dim3.of(blocks), Dim3.of(THREADS), 0, struct);
  }

  /** Queues a write of bytes that are copied before this returns. */
  void write(CudaStream stream, long address, MemorySegment bytes) {
    var parcel = MemorySegment.ofArray(new long[(PARCEL_HEADER + PARCEL_BYTES) / Long.BYTES]);
    for (long done = 0; done < bytes.byteSize(); done += PARCEL_BYTES) {
      int count = (int) Math.min(PARCEL_BYTES, bytes.byteSize() - done);
      parcel.setAtIndex(JAVA_LONG, 0, address + done);
      parcel.setAtIndex(JAVA_LONG, 1, count);
      MemorySegment.copy(bytes, done, parcel, PARCEL_HEADER, count);
      launch(stream, Kernel.WRITE_BYTES, Math.ceilDiv(count, THREADS), parcel);
    }
  }
}
