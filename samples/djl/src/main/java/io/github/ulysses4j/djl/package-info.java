/**
 * A DJL model that trains through sequence-parallel attention on the CPU. {@link DjlTransformer} is
 * plain DJL, {@link CutGraph} joins its autograd to the library, {@link Replica} is one rank's
 * training step, and {@link DjlTrainingMain} runs it. {@link MaskedAttention} replaces the
 * attention in DJL's own block, for a padded batch.
 */
@NullMarked
package io.github.ulysses4j.djl;

import org.jspecify.annotations.NullMarked;
