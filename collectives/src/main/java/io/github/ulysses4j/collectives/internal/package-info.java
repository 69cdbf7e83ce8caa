/** What the attention module needs of this one, and users don't. It may change in any release. */
@NullMarked
package io.github.ulysses4j.collectives.internal;

import org.jspecify.annotations.NullMarked;
