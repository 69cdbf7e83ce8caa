/**
 * NVIDIA's libraries from Java. Start with {@link io.github.ulysses4j.bindings.cuda.Cuda}.
 *
 * <p>Each library has a checked package, and under it a generated package {@code raw}. A library is
 * loaded when it is first needed. One that cannot be is reported by a {@link
 * io.github.ulysses4j.bindings.LibraryUnavailableException}, and leaves the others working.
 */
@NullMarked
package io.github.ulysses4j.bindings;

import org.jspecify.annotations.NullMarked;
