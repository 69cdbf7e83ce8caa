/**
 * Measures where a rank's time goes. Start with {@link RankTimeline}, which feeds the {@link
 * MeterCounters}, a trace and Flight Recorder. {@link TraceFile} writes all ranks' events to one
 * file.
 */
@NullMarked
package io.github.ulysses4j.collectives.trace;

import org.jspecify.annotations.NullMarked;
