package io.github.ulysses4j.memory.cpu;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * The library's one vector shape. The JIT's type profiles are shared by the whole JVM, so using a
 * second shape would slow the code for the first.
 */
@SuppressWarnings("exports") // the one module that uses this requires the Vector API itself
public final class VectorShapes {
  public static final VectorSpecies<Float> FLOATS =
      FloatVector.SPECIES_PREFERRED.length() <= 16
          ? FloatVector.SPECIES_PREFERRED
          : FloatVector.SPECIES_512;

  public static final VectorSpecies<Integer> INTS = FLOATS.withLanes(int.class);

  private VectorShapes() {}
}
