/**
 * What the attention module needs of this module, and users do not: see {@link InternalCalls}. It
 * may change in any release.
 */
@NullMarked
package io.github.ulysses4j.collectives.internal;

import org.jspecify.annotations.NullMarked;
