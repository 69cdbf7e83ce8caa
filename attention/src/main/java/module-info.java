import org.jspecify.annotations.NullMarked;

/** Exact attention, forward and backward, on one rank or split along the sequence. */
@NullMarked
module io.github.ulysses4j.attention {
  requires transitive io.github.ulysses4j.collectives;
  requires transitive io.github.ulysses4j.memory;
  requires static transitive org.jspecify;
  requires static jdk.incubator.vector;

  exports io.github.ulysses4j.attention;
}
