/**
 * Library loading, thread pinning and argument checks, shared by the checked packages. Start with
 * {@link NvidiaLibrary} and {@link OsThread}. Not public API.
 */
@NullMarked
package io.github.ulysses4j.bindings.internal;

import org.jspecify.annotations.NullMarked;
