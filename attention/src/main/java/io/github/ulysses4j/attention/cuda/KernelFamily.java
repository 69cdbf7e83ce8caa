package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.Locale;

/** The kernels of one source file, which {@code toString} names. */
sealed interface KernelFamily permits AmpereFamily, HopperFamily {
  enum Pass {
    FORWARD,
    BACKWARD,
    BACKWARD_QUERIES
  }

  /** A block works on strips of {@code rows} queries, or keys in {@link Pass#BACKWARD}. */
  record Block(int rows, int threads, int sharedBytes) {}

  DType dtype();

  /** Returns the head dim that both of a call's are padded to. */
  int dim();

  List<Pass> passes();

  Block block(Pass pass);

  default String kernel(Pass pass) {
    return pass.name().toLowerCase(Locale.ROOT) + "_" + this;
  }
}
