package io.github.ulysses4j.basics;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cublas.CublasType;
import io.github.ulysses4j.bindings.cublas.Matrix;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** The bindings alone: a linear layer, Y = X Wᵀ, on row-major matrices and column-major cuBLAS. */
public final class Sample06Gemm {
  private static final int TOKENS = 2;
  private static final int INPUTS = 3;
  private static final int OUTPUTS = 4;

  private Sample06Gemm() {}

  /** Prints each token's three inputs, and their sum. */
  public static void main(String[] args) {
    float[] x = {1, 2, 3, 4, 5, 6}; // [tokens, inputs]
    float[] w = {1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1}; // [outputs, inputs]
    float[] y = new float[TOKENS * OUTPUTS]; // [tokens, outputs]

    try (var context = CudaContext.retainPrimary(Cuda.device(0));
        var stream = context.createStream();
        var cublas = Cublas.create(stream)) {
      // cuBLAS reads a row-major matrix as its transpose, so compute Yᵀ = W Xᵀ.
      Matrix xt = onDevice(x, INPUTS, stream);
      Matrix wt = onDevice(w, INPUTS, stream);
      Matrix yt = onDevice(y, OUTPUTS, stream);
      cublas.gemm(OUTPUTS, TOKENS, INPUTS, 1, wt.transpose(), xt, 0, yt);
      stream.download(MemorySegment.ofArray(y), yt.address());
    }
    System.out.println("y = " + Arrays.toString(y));
  }

  /** The memory is freed when the stream's context closes. */
  private static Matrix onDevice(float[] values, int rowLength, CudaStream stream) {
    MemorySegment host = MemorySegment.ofArray(values);
    long address = stream.context().allocate(host.byteSize()).address();
    stream.upload(address, host);
    return Matrix.of(address, CublasType.F32, rowLength);
  }
}
