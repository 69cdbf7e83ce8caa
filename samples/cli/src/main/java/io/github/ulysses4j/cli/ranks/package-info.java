/**
 * Starts a command's ranks. Start at {@code RankRunner}, which runs the ranks as threads or as a
 * launcher's processes. Each rank gets a {@code RankContext}, through which it shares values and
 * failures with the others. Rank 0 is called the leader: it alone prints and writes reports.
 */
@NullMarked
package io.github.ulysses4j.cli.ranks;

import org.jspecify.annotations.NullMarked;
