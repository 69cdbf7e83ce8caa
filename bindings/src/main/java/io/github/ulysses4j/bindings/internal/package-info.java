/** Library loading and thread handling, shared by the checked packages. Not public API. */
@NullMarked
package io.github.ulysses4j.bindings.internal;

import org.jspecify.annotations.NullMarked;
