/** The tables that set each timing beside its baseline. Start with {@link BenchmarkReport}. */
@NullMarked
package io.github.ulysses4j.jmh.report;

import org.jspecify.annotations.NullMarked;
