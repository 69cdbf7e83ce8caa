/**
 * {@code compare}. A {@code Sweep} runs a {@code SweepWorkload} at every {@code SweepPoint}. The resulting
 * {@code Comparison} becomes a table, a CSV file and a page.
 */
@NullMarked
package io.github.ulysses4j.cli.compare;

import org.jspecify.annotations.NullMarked;
