import org.jspecify.annotations.NullMarked;

/** Off-heap tensors, pooled allocation and safetensors files. */
@NullMarked
@SuppressWarnings("module") // the friends of the qualified export are compiled later
module io.github.ulysses4j.memory {
  requires static transitive org.jspecify;
  requires transitive io.github.ulysses4j.bindings;
  requires static jdk.incubator.vector;
  requires com.fasterxml.jackson.core;

  exports io.github.ulysses4j.memory;
  exports io.github.ulysses4j.memory.cpu to
      io.github.ulysses4j.attention;
  exports io.github.ulysses4j.memory.io to
      io.github.ulysses4j.collectives;
  exports io.github.ulysses4j.memory.internal to
      io.github.ulysses4j.collectives,
      io.github.ulysses4j.attention;
}
