/**
 * A DJL model that trains through sequence-parallel attention on the CPU. {@link DjlTransformer} is
 * plain DJL, {@link CutGraph} joins its autograd to the library, {@link Replica} is one rank's
 * training step, and {@link DjlTrainingMain} runs it.
 */
@NullMarked
package io.github.ulysses4j.djl;

import org.jspecify.annotations.NullMarked;
