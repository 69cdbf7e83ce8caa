/**
 * Which keys each query sees. Not part of the API.
 *
 * <p>The masks that live in host arrays (documents, padding, a key mask and key ranges) are kept in
 * a {@link io.github.ulysses4j.attention.mask.MaskSpec}. Once the lengths are known, they and the
 * {@link io.github.ulysses4j.attention.mask.Band} become one {@link
 * io.github.ulysses4j.attention.mask.SequenceMask}, which is all that strategies and kernels read
 * of them. Masks that are tensors may be in GPU memory, so only kernels read those.
 */
@NullMarked
package io.github.ulysses4j.attention.mask;

import org.jspecify.annotations.NullMarked;
