/**
 * Numbered samples, to be read in order.
 *
 * <p>Most of them share one input whose answers are known. With Q = 0, a query gives equal weight
 * to all the keys that it sees. With V[j] = j, its output is then the mean of their positions.
 */
@NullMarked
package io.github.ulysses4j.basics;

import org.jspecify.annotations.NullMarked;
