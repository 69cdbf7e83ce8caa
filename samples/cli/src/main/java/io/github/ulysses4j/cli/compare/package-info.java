/**
 * {@code ulysses compare}: measures strategies side by side. Start at {@code CompareCommand}. A
 * {@code Sweep} runs a {@code SweepWorkload} (attention alone, or a training step) at every {@code
 * SweepPoint} (a strategy, a rank count and a length). The results collect in a {@code Comparison},
 * which becomes a terminal table, a CSV file and an HTML page.
 */
@NullMarked
package io.github.ulysses4j.cli.compare;

import org.jspecify.annotations.NullMarked;
