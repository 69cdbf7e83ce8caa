package io.github.ulysses4j.attention.cpu;

import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/** The library's one vector shape. Type profiles are JVM-wide, so a second would slow the first. */
final class VectorShapes {
  static final VectorSpecies<Float> FLOATS =
      FloatVector.SPECIES_PREFERRED.length() <= 16
          ? FloatVector.SPECIES_PREFERRED
          : FloatVector.SPECIES_512;

  static final VectorSpecies<Integer> INTS = FLOATS.withLanes(int.class);

  private VectorShapes() {}
}
