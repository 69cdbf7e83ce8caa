/**
 * NVIDIA's libraries from Java. Start with {@link io.github.ulysses4j.bindings.cuda.Cuda}.
 *
 * <p>Each library has a checked package, which turns a failed status into an exception and owns the
 * native objects. A library is loaded when it is first needed. If that fails, the call throws
 * {@link io.github.ulysses4j.bindings.LibraryUnavailableException}, and the other libraries still
 * work.
 *
 * <p>Under each checked package is a package {@code raw}, which jextract generates. The {@code raw}
 * packages follow NVIDIA's headers, so they are outside the promise of a stable API: regenerating
 * them from newer headers may rename or remove their members.
 */
@NullMarked
package io.github.ulysses4j.bindings;

import org.jspecify.annotations.NullMarked;
