import org.jspecify.annotations.NullMarked;

/**
 * The CUDA driver, cuBLAS and NCCL: generated bindings, and a checked layer over each. The
 * generated {@code raw} packages follow NVIDIA's headers, and are outside the promise of a stable
 * API.
 */
@NullMarked
@SuppressWarnings("module") // collectives, the target of the qualified export, is compiled later
module io.github.ulysses4j.bindings {
  requires static transitive org.jspecify;

  exports io.github.ulysses4j.bindings;
  exports io.github.ulysses4j.bindings.cublas;
  exports io.github.ulysses4j.bindings.cublas.raw;
  exports io.github.ulysses4j.bindings.cuda;
  exports io.github.ulysses4j.bindings.cuda.raw;
  exports io.github.ulysses4j.bindings.nccl;
  exports io.github.ulysses4j.bindings.nccl.raw;
  exports io.github.ulysses4j.bindings.mpi to
      io.github.ulysses4j.collectives;
}
