import org.jspecify.annotations.NullMarked;

/** Collective communication between ranks. */
@NullMarked
@SuppressWarnings("module") // the friend of the qualified export is compiled later
module io.github.ulysses4j.collectives {
  requires transitive io.github.ulysses4j.memory;
  requires static transitive org.jspecify;
  requires static jdk.jfr;
  requires com.fasterxml.jackson.core;

  exports io.github.ulysses4j.collectives;
  exports io.github.ulysses4j.collectives.internal to
      io.github.ulysses4j.attention;
}
