/**
 * What all transports share, and none in particular. Start with {@link Transport}, which moves
 * {@link Round}s. {@link WorldHealth} holds a world's first failure, and {@link MismatchChecker}
 * decides which rank to blame when calls differ. Each sub-package is one transport.
 */
@NullMarked
package io.github.ulysses4j.collectives.transport;

import org.jspecify.annotations.NullMarked;
